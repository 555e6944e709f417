-- Loading the module again under plain LuaJIT, where one `poll` must serve all nodes.
require('support.reload')
require('support.test').run()
