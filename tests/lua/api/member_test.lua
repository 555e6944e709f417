-- Member and incarnation objects.
local ffi, json, yaml = require('ffi'), require('json'), require('yaml')
local Puppet = require('support.puppet')
local nodes, t = require('support.nodes'), require('support.test')

local function incarnation(generation, version)
    local s = nodes.quiet({generation = generation})
    for _ = 1, version do assert(s:set_payload()) end
    return s:self():incarnation()
end

local function decoded(bytes)
    local s = nodes.quiet()
    assert(s:set_payload_raw(bytes))
    return s:self():payload()
end

t.case('a member is read-only, and unknown fields are nil', function()
    local member = nodes.quiet():self()
    for _, field in ipairs({'status', 'colour', 'slot', 'view'}) do
        t.raises('swim_member is a read-only object', function() member[field] = 1 end)
    end
    t.eq(member.colour, nil)
end)

t.case('a member is a live view', function()
    local s, puppet = nodes.quiet(), Puppet.new()
    local member = puppet:join(s)
    t.eq({member:status(), member:uri(), member:is_dropped()}, {'alive', puppet.uri, false})
    for version, status in ipairs({'alive', 'suspected', 'dead', 'left'}) do
        local port = nodes.port()
        Puppet.new():ping(s, puppet:record({status = status, version = version + 1, port = port}))
        t.wait('the news is in', function() return member:incarnation().version == version + 1 end)
        t.eq({member:status(), member:uri()}, {status, '127.0.0.1:' .. port})
    end
end)

t.case('uuid is the same cdata each time, and not a string', function()
    local s = nodes.quiet()
    local id = s:self():uuid()
    t.eq({ffi.istype('struct tt_uuid', id), rawequal(id, s:self():uuid())}, {true, true})
    -- Tarantool 3 compares a UUID with its text.
    t.eq({id:str(), id == s.cfg.uuid}, {s.cfg.uuid, t.IS_TARANTOOL_3})
end)

t.case('the payload reads as cdata, as a string and as a value', function()
    local s = nodes.quiet()
    local member = s:self()
    local pointer, size = member:payload_cdata()
    t.eq({ffi.istype('const char *', pointer), pointer == nil, size}, {true, true, 0})
    t.eq({member:payload_str(), member:payload()}, {})
    assert(s:set_payload({1}))
    pointer, size = member:payload_cdata()
    collectgarbage()
    t.eq({ffi.istype('const char *', pointer), ffi.string(pointer, size)}, {true, '\x91\1'})
    t.eq({member:payload_str(), member:payload()}, {'\x91\1', {1}})
end)

t.case('an unknown payload looks empty, and a stale one current', function()
    local s, puppet = nodes.quiet(), Puppet.new()
    local member = puppet:join(s)
    t.eq(member:payload_str(), nil)
    puppet:ping(s, puppet:record({payload = '\1'}))
    t.wait('the payload arrives', function() return member:payload() == 1 end)
    puppet.version = 2
    puppet:ping(s)
    t.wait('the version rises', function() return member:incarnation().version == 2 end)
    t.eq(member:payload(), 1)
    puppet:ping(s, puppet:record({payload = '\2'}))
    t.wait('the payload follows', function() return member:payload() == 2 end)
end)

t.case('a removed member is dropped, with its last values', function()
    local s, puppet = nodes.quiet(), Puppet.new()
    local member = puppet:join(s, puppet:record({payload = '\7'}))
    assert(s:remove_member(puppet.uuid))
    nodes.add(s)
    t.eq({member:is_dropped(), member:status(), member:uri()}, {true, 'alive', puppet.uri})
    t.eq({member:payload(), member:uuid():str()}, {7, puppet.uuid})
    t.eq(member:incarnation().version, 1ULL)
end)

t.case('every way to a member gives the same table', function()
    local s, seen = nodes.new(), {}
    s:on_member_event(function(member) table.insert(seen, member) end)
    assert(s:cfg({uri = nodes.uri(), uuid = nodes.uuid()}))
    t.wait('the trigger runs', function() return seen[1] end)
    for _, member in s:pairs() do table.insert(seen, member) end
    table.insert(seen, s:member_by_uuid(s.cfg.uuid))
    for i = 1, 3 do t.eq(rawequal(seen[i], s:self()), true) end
end)

t.case('an unreferenced member is collected, and made again', function()
    local s, weak = nodes.quiet(), setmetatable({}, {__mode = 'v'})
    weak[1] = nodes.add(s)
    local id = weak[1]:uuid():str()
    t.wait('it is collected', function() return collectgarbage() and weak[1] == nil end)
    t.eq(s:member_by_uuid(id):status(), 'alive')
end)

t.case('a member that is removed and added again is a new object', function()
    local s = nodes.quiet()
    local old = nodes.add(s)
    local id = old:uuid():str()
    t.eq(s:member_by_uuid(id:upper()) == old, true)
    assert(s:remove_member(id) and s:add_member({uuid = id, uri = 1}))
    local new = s:member_by_uuid(id)
    t.eq({new == old, old:is_dropped(), new:is_dropped()}, {false, true, false})
    t.eq(s:member_by_uuid(id:upper()) == new, true)
end)

t.case('payload gives box.NULL for nil, and the bytes of invalid MessagePack', function()
    t.eq(decoded('\xc0'), box.NULL)
    for _, bytes in ipairs({'\x92\1', '\xa5abc', '\xdb\xff\xff\xff\xff'}) do
        t.eq(decoded(bytes), bytes)
    end
end)

t.case('bytes after the first value: stock hides them, swimring gives the string', function()
    t.eq(decoded('123'), nodes.is_stock and 49 or '123')
end)

t.case('the decoded payload is cached until the incarnation changes', function()
    local s = nodes.quiet()
    assert(s:set_payload({1}))
    local member = s:self()
    member:payload().mark = true
    t.eq({rawequal(member:payload(), member:payload()), member:payload().mark}, {true, true})
    assert(s:cfg({uri = nodes.uri()}))
    t.eq(member:payload(), {1})
end)

t.case('an incarnation is a writable copy of two uint64_t', function()
    local member = nodes.quiet({generation = 100}):self()
    local copy = member:incarnation()
    t.eq({type(copy), ffi.istype('struct swim_incarnation', copy)}, {'cdata', nodes.is_stock})
    t.eq(tostring(copy), 'cdata {generation = 100ULL, version = 0ULL}')
    copy.version = 5
    t.eq({copy.version, member:incarnation().version}, {5ULL, 0ULL})
    t.eq(ffi.istype('uint64_t', copy.generation), true)
end)

t.case('incarnations compare by generation, then by version', function()
    local rising = {incarnation(1, 0), incarnation(1, 2), incarnation(2, 1)}
    for i, a in ipairs(rising) do
        for j, b in ipairs(rising) do
            t.eq({a == b, a ~= b, a < b, a <= b, a > b, a >= b},
                 {i == j, i ~= j, i < j, i <= j, i > j, i >= j})
        end
    end
    t.eq(rising[2] == incarnation(1, 2), true)
    t.eq(rising[2] == {generation = 1, version = 2}, true)
    t.eq(rising[2] < {generation = 1, version = 3}, true)
    t.eq(pcall(function() return rising[1] < 5 end), false)
end)

t.case('incarnation == nil: stock raises, swimring says no', function()
    local ok, result = pcall(function() return incarnation(1, 0) == nil end)
    t.eq(ok and {result}, not nodes.is_stock and {false})
end)

t.case('the first version is 0, or 1 after port 0', function()
    t.eq(nodes.quiet():self():incarnation().version, 0ULL)
    t.eq(nodes.quiet({uri = 0}):self():incarnation().version, 1ULL)
end)

t.case('a member serializes as its summary', function()
    local s = nodes.quiet({generation = 7})
    assert(s:set_payload_raw('abc'))
    local member = s:self()
    t.eq(getmetatable(member).__serialize(member), {
        status = 'alive', uuid = member:uuid(), uri = s.cfg.uri, payload_size = 3,
        incarnation = member:incarnation(),
    })
    rawset(_G, 'shown', member)
    local in_console = require('console').eval('shown')
    t.contains(in_console, nodes.is_stock and 'cdata {generation = 7ULL, version = 1ULL}' or
                           'generation: 7')
    for _, format in ipairs({yaml, json}) do
        local _, text = pcall(format.encode, member)
        if nodes.is_stock then
            t.contains(text, "unsupported Lua type 'cdata'")
        else
            t.eq(format.decode(text).incarnation, {generation = 7, version = 1})
        end
    end
end)

t.run()
