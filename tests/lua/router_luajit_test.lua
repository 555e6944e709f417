-- Key routing under plain LuaJIT, where triggers and handlers run while a call waits.
local nodes, t = require('support.nodes'), require('support.test')

for mode, overlay in pairs({table = false, overlay = true}) do
    t.case(mode .. ': a member finds an owner and calls it', function()
        local a = nodes.lively({overlay = overlay})
        local b = nodes.lively({overlay = overlay, seeds = a:self():uri()})
        local server, client, share = a:router(), b:router({points = 0}), nil
        server:on_call(function(key, data) return key .. data end)
        server:on_change(function(gained) share = share or gained end)
        t.eq(client:owner('k', 20):uuid(), a:self():uuid())
        t.eq({client:call('k', 'v', 20)}, {'kv', 1})
        t.eq(share, {{first = ('0'):rep(32), last = ('f'):rep(32)}})
    end)
end

t.run()
