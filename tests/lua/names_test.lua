-- Names under Tarantool.
require('support.names')
require('support.test').run()
