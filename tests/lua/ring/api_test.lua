-- The ring API, with all members in this process.
local fiber = require('fiber')
local cluster, firewall = require('support.group'), require('support.firewall')
local nodes, t = require('support.nodes'), require('support.test')

local WAIT = 20

local function ring(count, ...)
    local all, rings = cluster(count, ...), {}
    for i, member in ipairs(all) do rings[i] = assert(member.e:ring('test')) end
    for _, r in ipairs(rings) do
        t.wait('all are in the view', function() return r:view() and #r:view().members == count end)
    end
    return rings, all
end

t.case('tickets count across members, and views follow joins and leaves', function()
    local rings, all = ring(3)
    t.eq({rings[1]:ticket()}, {0})
    t.eq({rings[2]:ticket(10), rings[3]:ticket(nil, WAIT), (rings[3]:ticket())}, {1, 11, 12})
    t.wait('it is known', function() return tostring(all[2].e:holder('test')) == all[3].uuid end)
    t.eq({all[2].e:holder('unused', WAIT)}, {})
    t.eq(all[1].e:ring('test') == rings[1], true)
    t.eq(all[1].e:ring('other'):ticket(), 0)
    local view, heard = rings[1]:view(), nil
    t.eq({tostring(view.predecessor), tostring(view.successor)}, {all[3].uuid, all[2].uuid})
    rings[1]:on_change(function(new) heard = new end)
    t.eq(rings[3]:close(WAIT), true)
    t.wait('the trigger runs', function() return heard and #heard.members == 2 end)
    assert(heard.epoch.serial > view.epoch.serial)
    t.fails('SwimError', 'closed', rings[3]:ticket())
    t.eq({rings[3]:view(), rings[3]:is_held(1)}, {nil, false})
    t.eq(all[3].e:ring('test'):ticket(), 13)
end)

t.case('fibers get the lock in turn, and one that is cancelled holds nothing', function()
    local rings = ring(2)
    local fence, order = rings[1]:lock(), {}
    t.eq({fence, rings[1]:is_held(fence), rings[2]:is_held(fence)}, {1, true, false})
    local held_for = rings[1]:held_for(fence)
    assert(held_for > 3 and held_for <= 15, 'a session lasts five leases')
    t.fails('TimedOut', 'another member has the token', rings[2]:lock(0.05))
    t.fails('TimedOut', 'another caller on this member', rings[1]:lock(0))
    local fibers = {}
    for i = 1, 5 do
        fibers[i] = fiber.create(rings[1].with_lock, rings[1], WAIT, function()
            table.insert(order, i)
        end)
    end
    fibers[3]:cancel()
    fiber.yield()
    t.eq(rings[1]:unlock(fence), true)
    -- This one has just been granted the lock, and has not run yet.
    fibers[1]:cancel()
    t.wait('all have run', function() return #order == 3 end)
    t.eq(order, {2, 4, 5})
    t.fails('NotHeld', 'not held with fence 1', rings[1]:unlock(fence))
end)

t.case('with_lock returns what its function does, and unlocks on an error', function()
    local r = ring(1)[1]
    t.eq({r:with_lock(nil, function(fence) return fence, 'b' end)}, {true, 1, 'b'})
    t.raises('boom', r.with_lock, r, 1, function() error('boom') end)
    t.eq(r:lock(0), 3)
    t.fails('TimedOut', 'timed out', r:with_lock(0, error))
end)

t.case('cargo travels with the token, up to its limit', function()
    local rings = ring(2)
    local fence, full = rings[1]:lock(), ('\0x'):rep(32768)
    t.eq(rings[1]:cargo(), '')
    t.eq(rings[1]:set_cargo(fence, full), true)
    t.fails('TooLarge', '65537 bytes', rings[1]:set_cargo(fence, full .. 'x'))
    t.fails('NotHeld', 'not held', rings[2]:set_cargo(fence, 'x'))
    rings[1]:unlock(fence)
    rings[2]:lock()
    t.eq(rings[2]:cargo(), full)
end)

t.case('on_token visits every member, survives an error, and stops', function()
    local rings, visits = ring(3), 0
    for i, r in ipairs(rings) do
        r:on_token(function(cargo)
            visits = visits + 1
            if visits == 2 then error('a bad turn') end
            return visits % 5 > 0 and cargo .. i or nil
        end, 0.001)
    end
    t.wait('each has written', function()
        local cargo = rings[1]:cargo()
        return #cargo > 30 and cargo:find('1') and cargo:find('2') and cargo:find('3')
    end)
    for _, r in ipairs(rings) do r:on_token(nil) end
    local last = visits
    assert(rings[2]:with_lock(WAIT, function() fiber.sleep(0.05) end))
    fiber.sleep(0.05)
    t.eq(visits, last)
end)

t.case('a holder that is cut off is told, and the others hear of the jump', function()
    local rings, all = ring(2, 0.5)
    local lapsed, jump
    rings[2]:on_lapse(function(fence) lapsed = fence end)
    rings[1]:on_jump(function(from, to) jump = {from = from, to = to} end)
    local ticket, fence = rings[2]:ticket(), rings[2]:lock()
    local mend = firewall.drop('udp sport ' .. all[2].s.cfg.uri:match('%d+$'))
    local next_ticket = rings[1]:ticket(1, WAIT)
    t.eq(rings[2]:is_held(fence), false)
    assert(next_ticket > ticket + 1)
    t.wait('both hear', function() return lapsed == fence and jump and jump.to == next_ticket end)
    t.eq(rings[1]:view().last_jump, jump)
    mend()
    assert(rings[2]:lock(WAIT) > fence)
    t.eq(rings[2]:is_held(fence), false)
end)

t.case('the leader admits, refuses and evicts', function()
    local all = cluster(4)
    all[1].e:on_admit(function(member)
        local uuid = tostring(member:uuid())
        if uuid == all[4].uuid then error('no verdict') end
        return uuid ~= all[3].uuid
    end)
    local r = all[2].e:ring('test')
    local fence = r:lock(WAIT)
    for i = 3, 4 do t.fails('Refused', 'did not admit', all[i].e:ring('test'):lock(WAIT)) end
    t.fails('NotLeader', 'not the leader', all[2].e:evict(all[1].uuid))
    t.fails('IllegalParams', 'is in no ring', all[1].e:evict(nodes.uuid()))
    t.eq(all[1].e:evict(all[2].uuid), true)
    t.eq(all[1].e:ring('test'):lock(WAIT), fence + 1)
    t.fails('Refused', 'evicted', r:ticket())
end)

t.case('closing an election or an instance ends the waits on its rings', function()
    for _, close in ipairs({function(m) m.e:close() end, function(m) m.s:quit() end}) do
        local rings, all = ring(2)
        local err
        rings[1]:lock()
        fiber.create(function() err = select(2, rings[2]:lock()) end)
        close(all[2])
        t.wait('the wait ends', function() return err end)
        t.fails('SwimError', 'closed', rings[2]:lock())
        t.fails('SwimError', 'closed', all[2].e:ring('test'))
    end
end)

t.case('a leader that quits with the token leaves no gap', function()
    local rings, all = ring(3, nil, 3)
    local leader = all[1].e:is_leader() and 1 or all[2].e:is_leader() and 2 or 3
    t.eq(rings[leader]:ticket(), 0)
    all[leader].s:quit()
    t.eq(rings[leader % 3 + 1]:ticket(1, WAIT), 1)
end)

t.case('an instance that is deleted tells nobody, so its token is lost', function()
    local rings, all = ring(2, 0.5)
    local ticket = rings[2]:ticket()
    all[2].s:delete()
    assert(rings[1]:ticket(1, WAIT) > ticket + 1)
end)

t.case('bad arguments are named', function()
    local rings, all = ring(1)
    local r, e = rings[1], all[1].e
    t.raises('expected string name', e.ring, e)
    t.fails('IllegalParams', '1 to 128 bytes, not 0', e:ring(''))
    t.fails('IllegalParams', 'not 129', e:ring(('x'):rep(129)))
    t.raises('not a ring', r.lock, 5)
    t.raises('expected number timeout', r.lock, r, 'soon')
    t.fails('IllegalParams', 'count must be from 1', r:ticket(0))
    t.raises('whole number count', r.ticket, r, 0.5)
    t.raises('count must be', r.ticket, r, -1)
    t.raises('expected number fence', r.unlock, r)
    t.raises('expected string cargo', r.set_cargo, r, 1, {})
    t.raises('expected function', r.with_lock, r, print)
    t.raises('pause must be', r.on_token, r, print, -1)
    t.eq(r:ticket(), 0)
end)

t.run({at_once = 4})
