-- Services under plain LuaJIT.
require('support.service')
require('support.test').run()
