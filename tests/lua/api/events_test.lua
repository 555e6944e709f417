-- Event objects, and which change sets which bits.
local yaml = require('yaml')
local Puppet = require('support.puppet')
local nodes, t = require('support.nodes'), require('support.test')

local NEW, STATUS, URI, GENERATION, VERSION, PAYLOAD, DROP = 1, 2, 4, 8, 16, 32, 64

-- Returns a function that waits for the next events and compares their masks.
local function watch(s)
    local masks = {}
    s:on_member_event(function(_, event) table.insert(masks, event[1]) end)
    return function(...)
        local expected = {...}
        t.wait('the events come', function() return #masks >= #expected end)
        t.eq(masks, expected)
        masks = {}
    end
end

local function with_puppet(payload)
    local s, puppet = nodes.quiet(), Puppet.new()
    local expect = watch(s)
    puppet:ping(s, puppet:record({payload = payload}))
    expect(payload and NEW + PAYLOAD or NEW)
    return s, puppet, expect
end

t.case('each predicate reads its bits, and an event serializes as those that hold', function()
    local s, event = nodes.quiet(), nil
    s:on_member_event(function(_, delivered) event = delivered end)
    nodes.add(s)
    t.wait('an event comes', function() return event end)
    for mask, names in pairs({
        [NEW] = 'is_new', [DROP] = 'is_drop', [STATUS] = 'is_new_status is_update',
        [URI] = 'is_new_uri is_update', [PAYLOAD] = 'is_new_payload is_update',
        [GENERATION] = 'is_new_generation is_new_incarnation is_update',
        [VERSION] = 'is_new_version is_new_incarnation is_update',
    }) do
        local holding = {}
        for name in names:gmatch('%S+') do holding[name] = true end
        event[1] = mask
        for name in ([[is_new is_drop is_update is_new_status is_new_uri is_new_payload
            is_new_generation is_new_version is_new_incarnation]]):gmatch('%S+') do
            t.eq(event[name](event), holding[name] or false, name)
        end
        t.eq(yaml.decode(yaml.encode(event)), holding)
    end
    if not nodes.is_stock then t.raises('first argument is not a SWIM event', event.is_new) end
end)

t.case('the first cfg is new, and with port 0 also uri and version', function()
    for uri, mask in pairs({[nodes.uri()] = NEW, [0] = NEW + URI + VERSION}) do
        local s = nodes.new()
        local expect = watch(s)
        assert(s:cfg({uri = uri, uuid = nodes.uuid()}))
        expect(mask)
    end
end)

t.case('own payload and uri', function()
    local s = nodes.quiet()
    local expect = watch(s)
    assert(s:set_payload())
    expect(VERSION)
    for _ = 1, 2 do
        assert(s:set_payload('same'))
        expect(PAYLOAD + VERSION)
    end
    assert(s:cfg({uri = nodes.uri()}))
    expect(URI + VERSION)
end)

t.case('own uuid: the new member, then the status of the old', function()
    local s = nodes.quiet()
    local expect = watch(s)
    assert(s:cfg({uuid = nodes.uuid()}))
    expect(NEW, STATUS)
    assert(s:set_payload(1))
    expect(PAYLOAD + VERSION)
    assert(s:cfg({uuid = nodes.uuid()}))
    expect(NEW + PAYLOAD, STATUS)
end)

t.case('a member added, then removed', function()
    local s = nodes.quiet()
    local expect = watch(s)
    local member = nodes.add(s)
    expect(NEW)
    assert(s:remove_member(member:uuid()))
    expect(DROP)
end)

t.case('a higher version with the same payload is version and payload', function()
    local s, puppet, expect = with_puppet('\1')
    puppet.version = 2
    puppet:ping(s, puppet:record({payload = '\1'}))
    expect(VERSION + PAYLOAD)
end)

t.case('a higher generation is also a new version', function()
    local s, puppet, expect = with_puppet()
    puppet.generation = 2
    puppet:ping(s)
    expect(GENERATION + VERSION)
end)

t.case('an unknown payload that turns out empty is no event', function()
    local s, puppet, expect = with_puppet()
    puppet:ping(s, puppet:record({payload = ''}))
    Puppet.flush(s)
    expect(NEW)
end)

t.case('a quit is a status, and the drop comes later', function()
    local s, puppet = nodes.quiet({heartbeat_rate = 1}), Puppet.new()
    local expect = watch(s)
    puppet:ping(s)
    expect(NEW)
    puppet:quit(s)
    expect(STATUS, DROP)
end)

t.run()
