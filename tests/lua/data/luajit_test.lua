-- Channels and maps under plain LuaJIT.
require('support.channel')
require('support.map')
require('support.test').run()
