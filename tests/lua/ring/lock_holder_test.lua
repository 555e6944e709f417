-- Who holds a ring's lock, as against its token.
local fio = require('fio')
local nodes, t = require('support.nodes'), require('support.test')

local WAIT = 20

t.case('a member is the holder of the lock only from its grant to its unlock', function()
    local s, dir = nodes.lively(), fio.tempdir()
    t.defer(function() fio.rmtree(dir) end)
    local e = assert(s:election({voters = {s.cfg.uuid}, state_dir = dir, lease = 3}))
    t.eq({e:lock_holder('test', WAIT)}, {})
    local r = assert(e:ring('test'))
    local fence = assert(r:lock(WAIT))
    t.eq(tostring(e:lock_holder('test', WAIT)), s.cfg.uuid)
    assert(r:unlock(fence))
    t.eq({e:lock_holder('test', WAIT)}, {})
    t.eq(tostring(e:holder('test', WAIT)), s.cfg.uuid)
end)

t.run()
