-- Locks by name, the list of rings, and the choice of the leader.
local fiber = require('fiber')
local cluster, firewall = require('support.group'), require('support.firewall')
local nodes, t = require('support.nodes'), require('support.test')

local WAIT = 20

local function elections(...)
    local all, list = cluster(...), {}
    for i, member in ipairs(all) do
        assert(member.e:wait_leader(WAIT))
        list[i] = member.e
    end
    return list, all
end

t.case("a try-lock gets a free lock and no other, and it is the ring's lock", function()
    local e = elections(2)
    local grant = assert(e[2]:lock('order', 0))
    t.eq(grant:is_held(), true)
    t.fails('TimedOut', 'another member has the lock', e[1]:lock('order', 0))
    t.fails('TimedOut', 'another caller on this member', e[2]:lock('order', 0))
    t.fails('TimedOut', 'timed out', e[1]:ring('order'):lock(0.05))
    t.eq({grant:unlock(), grant:is_held(), grant:held_for()}, {true, false, 0})
    t.fails('NotHeld', 'unlocked already', grant:unlock())
    assert(e[1]:lock('order', 0).fence > grant.fence)
end)

t.case('with_lock returns what its function does, and unlocks on an error', function()
    local e = elections(1)[1]
    t.eq({e:with_lock('order', nil, function(fence) return fence, 'b' end)}, {true, 1, 'b'})
    t.raises('boom', e.with_lock, e, 'order', WAIT, function() error('boom') end)
    local grant = assert(e:lock('order', 0))
    t.fails('TimedOut', 'timed out', e:with_lock('order', 0, error))
    t.eq(grant:unlock(), true)
end)

t.case('the grant of a fiber that has died unlocks when it is collected', function()
    local e, is_locked = elections(2), false
    fiber.create(function() is_locked = e[2]:lock('order', WAIT) ~= nil end)
    t.wait('it has locked', function() return is_locked end)
    t.wait('it is free', function() return collectgarbage() and e[1]:lock('order', 0) end)
end)

t.case('a waiter that is cancelled or times out holds nothing, with no collection', function()
    local e = elections(1)[1]
    local grant = assert(e:lock('order', WAIT))
    t.fails('TimedOut', 'timed out', e:lock('order', 0.01))
    local early, late = fiber.create(e.lock, e, 'order'), fiber.create(e.lock, e, 'order')
    early:cancel()
    fiber.yield()
    t.eq(grant:unlock(), true)
    -- This one has just been granted the lock, and has not run yet.
    late:cancel()
    fiber.yield()
    t.eq(assert(e:lock('order', 0)).fence, grant.fence + 2)
end)

t.case('256 fibers lock fresh names, which leave nothing behind', function()
    local e, done = elections(2)[2], 0
    for i = 1, 256 do
        fiber.create(function()
            for j = 1, 4 do assert(e:with_lock(i .. '-' .. j, WAIT, fiber.yield)) end
            done = done + 1
        end)
    end
    t.wait('all have locked', function() return done == 256 end)
    t.wait('the rings are forgotten', function() return #assert(e:rings(WAIT)) == 0 end)
end)

t.case('a holder that is cut off keeps its lock for its own session_ttl', function()
    local e, all = elections(2, 0.5, 1, {session_ttl = 4})
    local grant = assert(e[2]:lock('order', WAIT))
    assert(grant:held_for() > 2.5 and grant:held_for() <= 4)
    firewall.drop('udp sport ' .. all[2].s.cfg.uri:match('%d+$'))
    local next_grant = assert(e[1]:lock('order', WAIT))
    t.eq({grant:is_held(), next_grant.fence > grant.fence}, {false, true})
    t.fails('NotHeld', 'not held', grant:unlock())
end)

t.case('closing an election ends its grants and its waits', function()
    local e, err = elections(1)[1], nil
    local grant = assert(e:lock('order', WAIT))
    fiber.create(function() err = select(2, e:lock('order')) end)
    e:close()
    t.wait('the wait ends', function() return err end)
    t.eq(grant:is_held(), false)
    t.fails('SwimError', 'closed', grant:unlock())
    t.fails('SwimError', 'closed', e:lock('order'))
end)

t.case('a refusal reaches the caller of a lock by name', function()
    local e = elections(2)
    e[1]:on_admit(function() return false end)
    t.fails('Refused', 'did not admit', e[2]:lock('order', WAIT))
end)

t.case('a ring is listed until it is empty and deleted', function()
    local e, all = elections(2)
    local r, grant = e[2]:ring('ids'), assert(e[1]:lock('order', WAIT))
    t.eq(r:ticket(5, WAIT), 0)
    local rings = assert(e[2]:rings(WAIT))
    for _, ring in ipairs(rings) do ring.members[1] = tostring(ring.members[1]) end
    t.eq(rings, {
        {name = 'ids', members = {all[2].uuid}, has_counter = true},
        {name = 'order', members = {all[1].uuid}, has_counter = false},
    })
    t.fails('Refused', 'close it on each first', e[1]:delete_ring('ids', WAIT))
    assert(r:close(WAIT) and grant:unlock())
    t.eq({e[1]:delete_ring('ids', WAIT), e[2]:delete_ring('unused', WAIT)}, {true, true})
    t.eq(e[2]:ring('ids'):ticket(1, WAIT), 0)
end)

t.case('the lead goes where it is transferred, and passes voters that have no rank', function()
    local e, all = elections(3, 1, 3, {preempt_after = false})
    t.eq(e[3]:transfer(all[2].uuid, WAIT), true)
    t.wait('the second leads', function() return e[2]:is_leader() end)
    t.eq({e[1]:set_rank(false), e[2]:set_rank(false)}, {true, true})
    t.wait('the third leads', function() return e[3]:is_leader() end)
    t.eq({e[1]:set_rank(2), e[3]:set_rank(false)}, {true, true})
    t.wait('the first leads', function() return e[1]:is_leader() end)
    t.fails('IllegalParams', 'voter', e[2]:transfer(nodes.uuid(), WAIT))
    t.eq({e[3]:set_rank(1), e[2]:transfer(false, WAIT)}, {true, true})
    t.wait('the third leads again', function() return e[3]:is_leader() end)
end)

t.case('a revoked grant stays until it is unlocked, and then its waiter is served', function()
    local e, all = elections(2, 1, 1, {session_ttl = 60})
    t.eq(e[1]:lock_info('order', WAIT), {state = 'free', waiters = {}})
    local grant, later = assert(e[2]:lock('order', WAIT)), nil
    fiber.create(function() later = e[1]:lock('order', WAIT) end)
    local info = t.wait('one waits', function()
        local info = assert(e[1]:lock_info('order', WAIT))
        return info.waiters[1] and info
    end)
    t.eq({info.state, tostring(info.holder), info.fence, tostring(info.waiters[1]), info.age > 0},
         {'held', tostring(all[2].uuid), grant.fence, tostring(all[1].uuid), true})
    t.eq(grant:is_revoked(), false)
    t.fails('TimedOut', 'may have been revoked', e[1]:revoke_lock('order', grant.fence, 0.2))
    t.wait('it is revoked', function() return grant:is_revoked() end)
    t.eq({e[2]:ring('order'):is_revoked(grant.fence), grant:is_held()}, {true, true})
    t.eq({e[1]:lock_info('order', WAIT).state, later}, {'revoked'})
    t.eq({grant:unlock(), e[1]:revoke_lock('order', grant.fence, WAIT)}, {true, true})
    t.eq(t.wait('the waiter is served', function() return later end):is_revoked(), false)
    t.raises('fence', e[1].revoke_lock, e[1], 'order')
end)

t.case('a member names its keys to any caller', function()
    local _, all = elections(2)
    t.eq(all[1].s:service('swimring.keys'):call(all[2].uuid, '', WAIT), 'none\n')
end)

t.case('bad arguments are named', function()
    local list, all = elections(1)
    local e = list[1]
    t.raises('expected string name', e.lock, e)
    t.raises('expected number timeout', e.lock, e, 'order', 'soon')
    t.fails('IllegalParams', '1 to 128 bytes, not 0', e:lock(''))
    t.fails('IllegalParams', 'not 129', e:delete_ring(('x'):rep(129)))
    t.raises('expected function', e.with_lock, e, 'order', print)
    t.raises('not a grant', assert(e:lock('order', WAIT)).unlock)
    t.raises('expected number rank, or false', e.set_rank, e)
    t.raises('rank must be from 0', e.set_rank, e, -1)
    t.raises('expected the UUID of a voter', e.transfer, e)
    t.fails('IllegalParams', 'session_ttl must be from 50ms to 3600s',
            all[1].s:election({name = 'other', voters = 'none', session_ttl = 0}))
end)

t.run({at_once = 4})
