-- Names under plain LuaJIT.
require('support.names')
require('support.test').run()
