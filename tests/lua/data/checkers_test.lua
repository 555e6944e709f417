-- The checkers of history_test.lua, on histories that are known to be good or bad.
local check_channel = require('data.history.channel_checker')
local check_map = require('data.history.map_checker')
local is_linearizable = require('data.history.linearizability')
local t = require('support.test')

local REGISTER = {
    initial = 0,
    step = function(state, call) return call.write or call.read == state and state or nil end,
    key = tostring,
    is_read = function(call) return call.read ~= nil end,
}

local function write(value, called, returned)
    return {write = value, class = value, called = called, returned = returned}
end

local function read(value, called, returned)
    return {read = value, called = called, returned = returned}
end

local function fits(...) return (is_linearizable(REGISTER, {...})) end

t.case('the search tells linearizable histories of a register from others', function()
    t.eq(fits(), true)
    t.eq(fits(write(1, 1, 2), read(1, 3, 4)), true)
    t.eq(fits(write(1, 1, 2), read(0, 3, 4)), false, 'a stale read')
    t.eq(fits(read(1, 1, 2), write(1, 3, 4)), false, 'a read from the future')
    t.eq(fits(write(1, 1, 9), read(0, 2, 3), read(1, 4, 5)), true)
    t.eq(fits(write(1, 1, 9), read(1, 2, 3), read(0, 4, 5)), false, 'a read that goes back')
    t.eq(fits(write(1, 1, 4), write(2, 2, 3), read(1, 5, 6)), true)
    t.eq(fits(write(1, 1), read(0, 2, 3)), true, 'a write that never took effect')
    t.eq(fits(write(1, 1), write(2, 2, 3), read(1, 4, 5)), true, 'a late write')
    t.eq(fits(write(1, 1), read(1, 2, 3), write(2, 4, 5), read(1, 6, 7)), false, 'a repeated write')
end)

-- The definition: it tries every order.
local function fits_some_order(left, state)
    local first_return = math.huge
    for call in pairs(left) do first_return = math.min(first_return, call.returned or math.huge) end
    if first_return == math.huge then return true end
    for call in pairs(left) do
        local next_state, rest = call.called <= first_return and REGISTER.step(state, call), {}
        for other in pairs(left) do rest[other] = other ~= call or nil end
        if next_state and fits_some_order(rest, next_state) then return true end
    end
    return false
end

t.case('the search agrees with trying every order', function()
    local verdicts = {[true] = 0, [false] = 0}
    math.randomseed(1)
    for _ = 1, 2000 do
        local calls, set = {}, {}
        for i = 1, 8 do
            local called, value, roll = math.random(20), math.random(0, 2), math.random(6)
            local returned = roll > 1 and called + math.random(5) or nil
            calls[i] = (roll <= 3 and write or read)(value, called, returned)
            set[calls[i]] = true
        end
        local verdict = is_linearizable(REGISTER, calls)
        t.eq(verdict, fits_some_order(set, 0), require('json').encode(calls))
        verdicts[verdict] = verdicts[verdict] + 1
    end
    assert(verdicts[true] > 200 and verdicts[false] > 200)
end)

t.case('the search refutes a long history with many calls that never returned', function()
    local calls = {}
    for i = 1, 40 do table.insert(calls, write(i % 2, i)) end
    for i = 50, 1000 do
        table.insert(calls, write(i, i, i + 2))
        table.insert(calls, read(i, i, i + 2))
    end
    t.eq(is_linearizable(REGISTER, calls), true)
    local stale = read(500, 2000, 2001)
    table.insert(calls, stale)
    t.eq({is_linearizable(REGISTER, calls)}, {false, stale})
end)

-- Checks that a good history passes, and that each change of it fails with its text.
local function expect_failures(check, good, changes)
    check(good())
    for _, change in ipairs(changes) do
        local history = good()
        change[2](history)
        t.raises(change[1], check, history)
    end
end

local function good_channel()
    local function publish(id, serial, called, fields)
        fields.id, fields.run, fields.serial = id, id:sub(1, 1), serial
        fields.size, fields.called, fields.returned = 1000, called, called + 5
        return fields
    end
    return {
        keep = 1000,
        publishes = {
            publish('a1', 1, 10, {position = 1}), publish('a2', 2, 11, {error = 'Unconfirmed'}),
            publish('b1', 1, 20, {position = 3}), publish('b2', 2, 21, {error = 'TimedOut'}),
        },
        checkpoints = {{position = 2, digest = 7, called = 30, returned = 31}},
        subscriptions = {
            {from = 1, called = 1, returned = 2, is_complete = true,
             {'message', 1, 'a1'}, {'message', 2, 'a2'}, {'message', 3, 'b1'}},
            {from = 1, called = 40, takes_checkpoints = true, {'checkpoint', 2, 7}},
            {from = 1, called = 40, {'gap', 1, 3, 41}, {'message', 3, 'b1'}},
        },
    }
end

t.case('the channel checker notices each broken promise', function()
    expect_failures(check_channel, good_channel, {
        {'has two messages', function(h) h.publishes[3].position = 1 end},
        {'repeated', function(h) h.subscriptions[3][2][3] = 'a2' end},
        {'is lost', function(h) h.subscriptions[1][3] = nil end},
        {'nobody published', function(h) h.subscriptions[1][2][3] = 'c1' end},
        {'refused message', function(h) h.subscriptions[1][2][3] = 'b2' end},
        {"sender's order", function(h) h.publishes[1].serial = 3 end},
        {'later call', function(h) h.publishes[1].called = 26 end},
        {'later call', function(h) h.subscriptions[1].called = 16 end},
        {'unreported gap', function(h) table.remove(h.subscriptions[1], 2) end},
        {'gap does not fit', function(h) h.subscriptions[3][1][2] = 2 end},
        {'should be kept', function(h) h.keep = 2000 end},
        {'in place of a checkpoint', function(h) h.subscriptions[3].takes_checkpoints = true end},
        {'nobody saved', function(h) h.checkpoints[1].digest = 8 end},
        {'nobody saved', function(h) h.checkpoints[1].error = 'TimedOut' end},
        {'checkpoint does not fit', function(h) h.subscriptions[2].from = 3 end},
    })
end)

local function good_map()
    local function call(op, key, called, fields)
        fields.id, fields.op, fields.key = op .. called, op, key
        fields.called, fields.returned = called, called + 5
        return fields
    end
    return {
        calls = {
            call('put', 'a', 10, {version = 1, if_version = 0}),
            call('put', 'a', 20, {error = 'Conflict', found = 1, if_version = 0}),
            call('put', 'a', 30, {error = 'Unconfirmed'}),
            call('get', 'a', 40, {value = 'put30', version = 2}),
            call('delete', 'a', 50, {existed = true}),
            call('put', 'e', 60, {version = 4, held_until = 70}),
            call('get', 'e', 80, {}),
            call('put', 'b', 90, {version = 6}),
        },
        lists = {{prefix = '', called = 100, returned = 101, entries = {{'b', 6, 'put90'}}}},
        watches = {{ready = 1, is_complete = true, {'a', 1, 'put10'}, {'a', 2, 'put30'}, {'a', 3},
                    {'e', 4, 'put60'}, {'e', 5}, {'b', 6, 'put90'}}},
    }
end

t.case('the map checker notices each broken promise', function()
    local A, E = 'a is not linearizable', 'e is not linearizable'
    expect_failures(check_map, good_map, {
        {A, function(h) h.calls[4].called, h.calls[4].returned = 56, 57 end},
        {A, function(h) h.calls[1].if_version = 9 end},
        {A, function(h) h.calls[2].if_version = 1 end},
        {A, function(h) h.calls[2].found = 2 end},
        {A, function(h) h.calls[5].existed = false end},
        {A, function(h) h.calls[5].error = 'TimedOut' end},
        {'b is not linearizable', function(h) h.lists[1].entries = {} end},
        {E, function(h) h.calls[6].held_until = 86 end},
        {E, function(h) table.insert(h.lists[1].entries, {'e', 4, 'put60'}) end},
        {'refused put', function(h) h.calls[3].error = 'TimedOut' end},
        {'nobody put', function(h) h.calls[4].value = 'put90' end},
        {'also has version', function(h) h.calls[4].value = 'put10' end},
        {'used twice', function(h) h.calls[8].version = 4 end},
        {'later call', function(h) h.calls[8].called, h.calls[8].returned = 1, 2 end},
        {'went back', function(h) h.watches[1][3][2] = 2 end},
        {'deleted no key', function(h) table.remove(h.watches[1], 4) end},
        {'ended with the deleted', function(h) table.remove(h.watches[1], 5) end},
        {'ended without', function(h) h.watches[1][6] = nil end},
        {'skipped a put', function(h) table.remove(h.watches[1], 1) end},
    })
end)

t.run()
