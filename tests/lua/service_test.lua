-- Services under Tarantool.
require('support.service')
require('support.test').run()
