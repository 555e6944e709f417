-- Registering triggers, and the delivery of events to them.
local fiber = require('fiber')
local Puppet = require('support.puppet')
local nodes, t = require('support.nodes'), require('support.test')

local IS_STOCK_3 = nodes.is_stock and t.IS_TARANTOOL_3

local function count(...) return select('#', ...) end

-- A node whose own first event is past, a list, and a maker of triggers that write to the list.
local function start()
    local s, calls = nodes.quiet(), {}
    t.sleep(0.01)
    return s, calls, function(name)
        return function(_, _, ctx) table.insert(calls, ctx and name .. ':' .. ctx or name) end
    end
end

local function expect(calls, expected)
    t.wait('the triggers run', function() return #calls >= #expected end)
    t.sleep(0.01)
    t.eq(calls, expected)
end

t.case('triggers run newest first, each with its ctx', function()
    local s, calls, named = start()
    local twice = named('twice')
    s:on_member_event(twice)
    s:on_member_event(twice, 'text')
    s:on_member_event(named('last'), 5)
    nodes.add(s)
    expect(calls, {'last:5', 'twice:text', 'twice'})
end)

t.case('handles are listed in order, and replace or remove a trigger in place', function()
    -- Stock 3 lists the newest first, and counts a replacement as new.
    local s, calls, named = start()
    local f = named('a')
    local a, b, c = s:on_member_event(f), s:on_member_event(named('b')), s:on_member_event(f)
    t.eq({type(a), a == f, a == c}, {'function', false, false})
    t.eq(s:on_member_event(), IS_STOCK_3 and {c, b, a} or {a, b, c})
    local new = s:on_member_event(named('new'), b, 1)
    t.eq(s:on_member_event(), IS_STOCK_3 and {new, c, a} or {a, new, c})
    t.eq(count(s:on_member_event(nil, c)), 0)
    t.raises('trigger reset: Trigger is not found', s.on_member_event, s, nil, b)
    t.raises('trigger reset: Trigger is not found', s.on_member_event, s, f, print)
    nodes.add(s)
    expect(calls, {'new:1', 'a'})
end)

t.case('removing by function: stock raises, swimring removes', function()
    local s = start()
    s:on_member_event(print)
    t.eq(pcall(s.on_member_event, s, nil, print), not nodes.is_stock)
    t.eq(#s:on_member_event(), nodes.is_stock and 1 or 0)
end)

t.case('(f, nil, ctx): stock 2 loses ctx, the others keep it', function()
    local s, calls, named = start()
    s:on_member_event(named('f'), nil, 1)
    nodes.add(s)
    expect(calls, {nodes.is_stock and not IS_STOCK_3 and 'f' or 'f:1'})
end)

t.case('a trigger that cannot be called: stock fails later, swimring at once', function()
    local s = start()
    t.eq(pcall(s.on_member_event, s, 5), nodes.is_stock)
end)

t.case('triggers run later, in one fiber of the instance', function()
    local s, calls = start()
    s:on_member_event(function() table.insert(calls, fiber.self():name():sub(1, 18)) end)
    nodes.add(s)
    t.eq(calls, {})
    expect(calls, {'SWIM event handler'})
end)

t.case('members come in the order of their first change, merged, in their present state', function()
    local s, calls = start()
    s:on_member_event(function(member, event)
        table.insert(calls, {member:uri(), event[1], member:payload()})
    end)
    local first = nodes.add(s)
    assert(s:set_payload('old'))
    local last = nodes.add(s)
    assert(s:cfg({uri = nodes.uri()}) and s:set_payload('new'))
    expect(calls, {{first:uri(), 1}, {s.cfg.uri, 4 + 16 + 32, 'new'}, {last:uri(), 1}})
end)

t.case('added and dropped is no event; dropped and added is two', function()
    local s, calls = start()
    local old = nodes.add(s)
    t.sleep(0.01)
    s:on_member_event(function(member, event) table.insert(calls, {member == old, event[1]}) end)
    assert(s:remove_member(nodes.add(s):uuid()))
    assert(s:remove_member(old:uuid()) and s:add_member({uuid = old:uuid(), uri = 1}))
    expect(calls, {{true, 64}, {false, 1}})
end)

t.case('changes made with no trigger are not replayed', function()
    local s, calls = nodes.quiet(), {}
    nodes.add(s)
    s:on_member_event(function(member) table.insert(calls, member:uri()) end)
    expect(calls, {nodes.add(s):uri()})
end)

t.case('while a trigger waits, events merge and the protocol runs', function()
    local s, calls = start()
    local may_go = false
    s:on_member_event(function(_, event)
        table.insert(calls, event[1])
        while not may_go do fiber.sleep(0.01) end
    end)
    assert(s:set_payload(1))
    expect(calls, {16 + 32})
    local puppet = Puppet.new()
    local member = puppet:join(s)
    puppet:quit(s)
    t.wait('it has left', function() return member:status() == 'left' end)
    may_go = true
    expect(calls, {16 + 32, 1 + 2})
end)

t.case('a failing trigger stays; stock skips the rest, swimring does not', function()
    local s, calls, named = start()
    s:on_member_event(named('rest'))
    s:on_member_event(function()
        table.insert(calls, 'bad')
        error('an error on purpose')
    end)
    nodes.add(s)
    nodes.add(s)
    expect(calls, nodes.is_stock and {'bad', 'bad'} or {'bad', 'rest', 'bad', 'rest'})
end)

t.case('a trigger may remove itself', function()
    local s, calls, named = start()
    s:on_member_event(named('stays'))
    local handle
    handle = s:on_member_event(function()
        table.insert(calls, 'once')
        s:on_member_event(nil, handle)
    end)
    nodes.add(s)
    nodes.add(s)
    expect(calls, {'once', 'stays', 'stays'})
end)

for _, ending in ipairs({'delete', 'quit'}) do
    t.case(ending .. ' cancels a sleeping trigger, waits for it and discards events', function()
        local s, calls = start()
        s:on_member_event(function()
            table.insert(calls, 'asleep')
            table.insert(calls, tostring(select(2, pcall(fiber.sleep, 100))))
        end)
        assert(s:set_payload(1))
        expect(calls, {'asleep'})
        nodes.add(s)
        s[ending](s)
        t.eq(calls, {'asleep', 'fiber is cancelled'})
        expect(calls, {'asleep', 'fiber is cancelled'})
    end)
end

-- Tarantool 2.6 has no named triggers to compare with.
if not nodes.is_stock then
    t.case('a named trigger is set in place, and removed by its name', function()
        local s, calls, named = start()
        s:on_member_event({func = named('a'), name = 'a', ctx = 1})
        s:on_member_event(named('b'), 2, 'b')
        s:on_member_event(named('c'), nil, 'c', 3)
        s:on_member_event(named('d'), print, 'd', 4)
        s:on_member_event({func = named('new a'), name = 'a'})
        s:on_member_event({name = 'b'})
        s:on_member_event({name = 'unknown'})
        nodes.add(s)
        expect(calls, {'d:4', 'c:3', 'new a'})
        s:on_member_event(nil, nil, 'c')
        t.eq(#s:on_member_event(), 2)
        t.raises('name must be a string', s.on_member_event, s, {func = print})
    end)

    t.case('a callable table counts as a function', function()
        local s, calls = start()
        local callable = setmetatable({}, {__call = function(_, _, _, ctx) calls[1] = ctx end})
        s:on_member_event(callable, 'ctx')
        nodes.add(s)
        expect(calls, {'ctx'})
        s:on_member_event(nil, callable)
        t.eq(s:on_member_event(), {})
    end)
end

t.run()
