-- Calls under plain LuaJIT, where a call that waits runs the handlers meanwhile.
local nodes, t = require('support.nodes'), require('support.test')

t.case('a call polls until its reply, also from inside a handler', function()
    local a, b = nodes.lively(), nodes.lively()
    nodes.join(a, b)
    local to = b:self():uuid()
    t.fails('NoHandler', 'has no handler', a:call(to, 'x', 20))
    a:on_call(function(_, data) return {sum = data[1] + data[2]} end)
    b:on_call(function(member, data) return b:call(member:uuid(), {data, 1}, 20) end)
    t.eq(a:call(to, 41, 20), {sum = 42})
    t.fails('HandlerFailed', 'arithmetic', a:call(to, {}, 20))
    t.fails('TimedOut', 'did not run', a:call(nodes.add(a):uuid(), 'x', 0.05))
end)

t.run()
