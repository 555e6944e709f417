-- The choice of a master, and the master's judgement of an instance that returns.
local nodes, t = require('support.nodes'), require('support.test')
local choice, roster = require('swimring.failover.choice'), require('swimring.failover.roster')

local commands = require('swimring.failover.commands')

local NAMES = {'a', 'b', 'c'}

-- `a` was promoted when the set had 50 rows of `c`, whose ids are '1' and '3'.
local function record(changes)
    return nodes.merge({
        term = 4, set_uuid = 'set', master = 'a', master_id = '1', base = {['3'] = 50},
        states = {a = 'member', b = 'member', c = 'member'}, must_hear = 2,
        log_ids = {a = 'boot', b = 'boot', c = 'boot'}, has_synchronous_space = true,
    }, changes)
end

local function report(rows, changes)
    return nodes.merge({
        set_uuid = 'set', vclock = {['1'] = rows, ['3'] = 50}, is_writable = false, priority = 0,
        registered = 3, stopped = {}, log_id = 'boot',
    }, changes)
end

local function choose(changes, reports, volunteer)
    for name, it in pairs(reports) do it.name = name end
    return choice.choose(record(changes), NAMES, reports, volunteer)
end

local function winner(...) return assert(choose(...)).master end

local function refuses(part, ...)
    local plan, reason = choose(...)
    t.eq(plan, nil)
    t.contains(reason, part)
end

t.case('the freshest wins, then the priority, then the last master, then the name', function()
    t.eq(winner({}, {b = report(9, {priority = 5}), c = report(10)}), 'c')
    t.eq(winner({}, {a = report(10), b = report(10), c = report(10, {priority = 1})}), 'c')
    t.eq(winner({master = 'b'}, {a = report(10), b = report(10), c = report(10)}), 'b')
    t.eq(winner({}, {b = report(10), c = report(10)}), 'b')
end)

t.case("an older term's rows do not make an instance fresher", function()
    local stale = report(0, {vclock = {['1'] = 9, ['3'] = 5000}})
    t.eq(winner({}, {b = report(10), c = stale}), 'b')
end)

t.case('nobody is promoted until one of every quorum has answered', function()
    refuses('2 instances must answer to show that no confirmed write is lost', {}, {b = report(10)})
    refuses('these do not: a, c', {}, {b = report(10)})
    refuses('3 instances must answer', {}, {b = report(10), c = report(10, {must_hear = 3})})
    t.eq(winner({must_hear = 1}, {b = report(10)}), 'b')
end)

t.case('a rebooted instance counts only if all answer, or nothing is synchronous', function()
    local function rebooted(changes) return report(9, nodes.merge({log_id = 'new'}, changes)) end
    refuses('these do not: b; after a reboot these do not count: a', {},
            {a = rebooted(), c = report(9)})
    refuses('do not count: c', {log_ids = {a = 'boot'}}, {a = report(9), c = report(9)})
    t.eq(winner({}, {a = rebooted(), b = report(10, {log_id = 'new'}), c = report(9)}), 'b')
    t.eq(winner({must_hear = 1}, {a = rebooted(), c = report(9)}), 'c')
    t.eq(winner({successor = 'a', is_forced = true}, {a = rebooted()}), 'a')

    local asynchronous = {has_synchronous_space = false}
    t.eq(winner(asynchronous, {a = rebooted(), c = report(9)}), 'c')
    refuses('do not count: a', asynchronous,
            {a = rebooted({has_synchronous_space = true}), c = report(9)})
end)

t.case('a promotion vouches for the logs of all that were heard', function()
    local plan = choose({must_hear = 1}, {a = report(9, {log_id = 'new'}), c = report(9)})
    t.eq(plan.log_ids, {a = 'new', b = 'boot', c = 'boot'})
end)

t.case('the master vouches for a log that has all that it had on first seeing that', function()
    local needs = {}
    local function vouch(log_id, rows, master_rows)
        local it = report(rows, {name = 'b', log_id = log_id})
        return roster.vouch('boot', it, {['1'] = master_rows}, needs) or false
    end
    t.eq(vouch('boot', 0, 10), 'boot')
    t.eq({vouch('new', 5, 10), vouch('new', 9, 20), vouch('new', 10, 30)}, {false, false, 'new'})
    t.eq({vouch('newer', 10, 30), vouch('newer', 30, 40)}, {false, 'newer'})
end)

t.case('the status names no master while two instances are writable', function()
    local writable = report(9, {is_writable = true})
    local status = commands.status({
        records = {
            sets = function() return {'set'} end,
            get = function() return record({instances = NAMES}) end,
        },
        peers = {survey = function() return {a = writable, c = writable} end},
    }, {})[1]
    t.eq(status.master, nil)
    t.contains(status.reason, 'a and c each say that they are writable')
end)

t.case('an instance that is still writable, or is of another set, has not been heard', function()
    refuses('these do not: a, c', {}, {a = report(10, {is_writable = true}), b = report(10)})
    refuses('these do not: a, c', {}, {b = report(10), c = report(99, {set_uuid = 'other'})})
end)

t.case('the master that has been running needs nobody else, but one that restarted does', function()
    local plan = choose({}, {a = report(10, {served_term = 4})})
    t.eq({plan.master, plan.is_settled}, {'a', true})
    t.eq(winner({}, {a = report(10, {served_term = 4}), b = report(10, {priority = 1})}), 'a')
    refuses('must answer', {}, {a = report(10)})
    refuses('must answer', {}, {a = report(10, {served_term = 2})})
end)

t.case('a master that restarted gives way while an instance is silent', function()
    local plan = choose({}, {a = report(10, {priority = 1}), c = report(9)})
    t.eq({plan.master, plan.freshest}, {'c', 'a'})
    t.eq(winner({}, {a = report(10), c = report(9, {obstacle = 'is orphan'})}), 'a')
end)

t.case('the best ready instance catches up with a fresher one that is not ready', function()
    local plan = choose({}, {b = report(9), c = report(10, {obstacle = 'is orphan'})})
    t.eq({plan.master, plan.freshest, plan.vclock}, {'b', 'c', {['1'] = 10, ['3'] = 50}})
    t.eq(plan.is_settled, false)
end)

t.case('the reason names what keeps each instance from being ready', function()
    refuses('no instance is ready: b has not caught up with the master; c is orphan',
            {states = {b = 'joining', c = 'member'}},
            {b = report(10), c = report(10, {obstacle = 'is orphan'})})
end)

t.case('writes that only a diverged instance or an earlier master has block a promotion', function()
    local states = {b = 'member', c = 'diverged'}
    refuses('may have been confirmed', {states = states}, {b = report(9), c = report(10)})
    t.eq(choose({states = states}, {b = report(10), c = report(10)}).members, {'b'})
    refuses('may have been confirmed', {base = {['3'] = 51}}, {b = report(10), c = report(10)})
end)

t.case('a successor or a volunteer wins only if it is ready, and must catch up', function()
    local plan = choose({successor = 'b'}, {b = report(9), c = report(10)}, 'c')
    t.eq({plan.master, plan.vclock['1']}, {'b', 10})
    t.eq(winner({}, {b = report(9), c = report(10)}, 'b'), 'b')
    t.eq(winner({}, {b = report(9, {obstacle = 'is orphan'}), c = report(10)}, 'b'), 'c')
    refuses('a does not answer', {successor = 'a'}, {b = report(9), c = report(10)})
    refuses('must answer', {successor = 'b'}, {b = report(9)})
end)

t.case('a pause leaves only the last master and a successor', function()
    local paused = {is_paused = true}
    refuses('is paused, and a does not answer', paused, {b = report(9), c = report(9)}, 'b')
    t.eq(winner(paused, {a = report(9), c = report(9, {priority = 1})}), 'a')
    t.eq(winner({is_paused = true, successor = 'c'}, {b = report(9), c = report(9)}), 'c')
end)

t.case('force promotes the successor as it is, and leaves out those that have more', function()
    local forced = {successor = 'b', is_forced = true}
    t.eq(winner(forced, {b = report(1)}), 'b')
    t.eq(choose(forced, {a = report(0), b = report(1), c = report(2)}).members, {'a', 'b'})
    refuses('b does not answer', forced, {c = report(1)})
end)

t.case('the first term waits for all that have joined, and goes to the writable one', function()
    local first = {term = 0, master = false, must_hear = false, states = {}}
    local function founder(registered)
        return report(3, {is_writable = true, registered = registered})
    end
    refuses('these do not: c', first, {a = founder(3), b = report(3)})
    t.eq(winner(first, {a = report(3, {priority = 1, registered = 2}), b = founder(2)}), 'b')
    local forced = nodes.merge(first, {successor = 'b', is_forced = true})
    refuses('these do not: a', forced, {b = report(3)})
    refuses('a and b are writable', first, {a = founder(2), b = founder(2)})
end)

t.case('a returning instance joins, and is a member once it has caught up', function()
    local master, earlier = report(10, {id = '1'}), {['1'] = 8}
    local function judge(state, rows) return roster.judge(state, report(rows), master, earlier) end
    t.eq({judge(nil, 9), judge('diverged', 9)}, {'joining', 'joining'})
    t.eq({judge('joining', 7), judge('joining', 8)}, {'joining', 'member'})
    t.eq({judge('member', 0), judge('member', 11)}, {'member', 'member'})
end)

t.case('rows that the master lacks mean divergence, unless Tarantool can drop them', function()
    local ahead = report(0, {id = '3', vclock = {['3'] = 51}})
    local master = report(10, {id = '1'})
    t.eq(roster.judge('member', ahead, master, nil, false), 'diverged')
    t.eq(roster.judge(nil, ahead, master, nil, true), nil)
    master.stopped['3'] = 'Split-Brain discovered: got an async transaction from an old term'
    t.eq(roster.judge(nil, ahead, master, nil, true), 'diverged')
    t.eq(roster.judge('member', report(0, {was_refused = true}), master, nil, true), 'diverged')
    t.eq(roster.judge(nil, report(0, {set_uuid = 'other'}), master, nil, true), 'diverged')
end)

t.case('an instance lags once it has lacked a row for ten seconds, silent or not', function()
    local progress
    local function lags(has, rows, now)
        local is_lagging
        progress, is_lagging = roster.track(progress, has and {['1'] = has}, {['1'] = rows}, now)
        return is_lagging
    end
    t.eq({lags(5, 5, 0), lags(nil, 5, 100), lags(nil, 6, 101)}, {false, false, false})
    t.eq({lags(nil, 7, 110), lags(5, 8, 112), lags(6, 9, 113)}, {false, true, false})
end)

t.run()
