-- Rings under plain LuaJIT, where calls that wait poll, and handlers run inside `poll`.
local nodes, t = require('support.nodes'), require('support.test')

t.case('two members share tickets, and circulate cargo while the host polls', function()
    local first, rings = nodes.lively(), {}
    for i, s in ipairs({first, nodes.lively({seeds = first.cfg.uri})}) do
        local state_dir = i == 1 and os.getenv('TMPDIR') .. '/ring_luajit' or nil
        local e = assert(s:election({voters = {first.cfg.uuid}, state_dir = state_dir, lease = 3}))
        rings[i] = assert(e:ring('test'))
    end
    t.eq({rings[1]:ticket(), rings[2]:ticket(), (rings[1]:ticket())}, {0, 1, 2})
    for i, r in ipairs(rings) do r:on_token(function(cargo) return cargo .. i end) end
    t.wait('both have written', function() return rings[1]:cargo():find('1.*2.*1') end)
    t.eq({rings[2]:with_lock(20, function(fence) return rings[2]:is_held(fence) end)}, {true, true})
    t.eq(rings[2]:close(20), true)
end)

t.case('a lock by name polls, and a singleton says that it needs fibers', function()
    local e = assert(nodes.lively():election({voters = 'none'}))
    local grant = assert(e:lock('order', 20))
    t.fails('TimedOut', 'has the lock', e:lock('order', 0))
    t.eq({grant:is_held(), grant:unlock()}, {true, true})
    t.raises("needs Tarantool's fibers", e.singleton, e, 'job', print)
end)

t.run()
