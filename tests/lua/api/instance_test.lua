-- The methods of a configured instance, deletion and garbage collection.
local ffi, fiber, msgpack = require('ffi'), require('fiber'), require('msgpack')
local Puppet = require('support.puppet')
local nodes, t = require('support.nodes'), require('support.test')

local KEY = ('k'):rep(16)

local function count(...) return select('#', ...) end

local function is_free(uri)
    local s = nodes.module.new({uri = uri, uuid = nodes.uuid()})
    if s then s:delete() end
    return s ~= nil
end

t.case('add_member takes effect at once', function()
    local s, id = nodes.quiet(), nodes.uuid()
    t.eq(s:add_member({uri = 3301, uuid = id, other = 'ignored'}), true)
    local member = s:member_by_uuid(id)
    t.eq({s:size(), member:status(), member:uri()}, {2, 'alive', '127.0.0.1:3301'})
    t.eq({member:incarnation().generation, member:incarnation().version}, {0ULL, 0ULL})
end)

t.case('add_member needs a new UUID and a URI', function()
    local s = nodes.quiet()
    t.raises('swim:add_member: expected table member definition', s.add_member, s)
    for _, member in ipairs({{uri = 1}, {uuid = nodes.uuid()}}) do
        t.fails('SwimError', 'swim.add_member: URI and UUID are mandatory', s:add_member(member))
    end
    for _, member in ipairs({s:self(), nodes.add(s)}) do
        t.fails('SwimError', 'swim.add_member: a member with such UUID already exists',
                s:add_member({uri = 1, uuid = member:uuid()}))
    end
    t.eq(s:size(), 2)
end)

t.case('remove_member removes any member but self', function()
    local s = nodes.quiet()
    local id = nodes.add(s):uuid():str()
    t.eq({s:remove_member(id), s:size(), s:member_by_uuid(id)}, {true, 1})
    t.eq(s:remove_member(nodes.uuid()), true)
    t.fails('SwimError', 'swim.remove_member: UUID is mandatory', s:remove_member())
    t.fails('SwimError', 'swim.remove_member: can not remove self', s:remove_member(s.cfg.uuid))
end)

t.case('size counts self and members that have left', function()
    local s, puppet = nodes.quiet(), Puppet.new()
    local member = puppet:join(s)
    puppet:quit(s)
    t.wait('it has left', function() return member:status() == 'left' end)
    t.eq(s:size(), 2)
end)

t.case('probe_member introduces two nodes', function()
    local a, b = nodes.quiet(), nodes.quiet()
    t.fails('SwimError', 'swim.probe_member: URI is mandatory', a:probe_member())
    t.eq({a:probe_member(b.cfg.uri), a:size()}, {true, 1})
    t.wait('they meet', function() return a:size() == 2 and b:size() == 2 end)
end)

t.case('a ping that arrives before the first yield is answered', function()
    local s, puppet = nodes.quiet(), Puppet.new()
    puppet:ping(s)
    os.execute('sleep 0.02')
    t.contains(puppet:receive(), s:self():uuid():bin())
end)

t.case('broadcast finds a node by its port', function()
    for _, spell in ipairs({tonumber, tostring}) do
        local port = nodes.port()
        local a, b = nodes.quiet(), nodes.quiet({uri = port})
        t.eq(a:broadcast(spell(port)), true)
        t.wait('they meet', function() return a:size() == 2 and b:size() == 2 end)
    end
    local s = nodes.quiet()
    t.raises('swim:broadcast: expected number port', s.broadcast, s, 'http')
    t.raises('swim:broadcast: expected number port', s.broadcast, s, {})
end)

t.case('broadcast with no port, or a negative one, uses its own', function()
    for _, arguments in ipairs({{}, {-1}}) do
        local port = nodes.port()
        local a, b = nodes.quiet({uri = '127.0.0.2:' .. port}), nodes.quiet({uri = port})
        t.eq(a:broadcast(unpack(arguments)), true)
        t.wait('they meet', function() return a:size() == 2 and b:size() == 2 end)
    end
end)

t.case('set_payload stores MessagePack, and every call raises the version', function()
    local s = nodes.quiet()
    for version, value in ipairs({{a = {1, 2}}, false, '', '', 1.5, 2ULL ^ 63}) do
        t.eq(s:set_payload(value), true)
        t.eq({s:self():payload(), s:self():payload_str()}, {value, msgpack.encode(value)})
        t.eq(tonumber(s:self():incarnation().version), version)
    end
    assert(s:set_payload(nil) and s:set_payload_raw(''))
    t.eq({s:self():incarnation().version, s:self():payload()}, {8ULL})
    local ok, err = pcall(s.set_payload, s, print)
    t.eq(ok, false)
    t.contains(err, "unsupported Lua type 'function'")
end)

t.case('a payload holds 1200 bytes', function()
    local s, message = nodes.quiet(), 'Payload should be <= 1200 and >= 0'
    assert(s:set_payload(('x'):rep(1197)) and s:set_payload_raw(('x'):rep(1200)))
    t.eq(t.fails('IllegalParams', message, s:set_payload(('x'):rep(1198))).message, message)
    t.fails('IllegalParams', message, s:set_payload_raw(('x'):rep(1201)))
    t.fails('IllegalParams', message, s:set_payload_raw('x', -1))
    t.eq({#s:self():payload_str(), s:self():incarnation().version}, {1200, 2ULL})
end)

t.case('set_codec checks its names and the size of the key', function()
    local s = nodes.quiet()
    local function raises(message, codec)
        t.raises('swim:set_codec: ' .. message, s.set_codec, s, codec)
    end
    raises('expected table codec configuration', nil)
    raises('unknown crypto algorithm', {key = KEY})
    raises('unknown crypto algorithm', {algo = 'rot13', key = KEY})
    raises('unknown crypto algorithm mode', {algo = 'aes128', mode = 'ctr', key = KEY})
    for algo, size in pairs({aes128 = 16, aes192 = 24, aes256 = 32, des = 8}) do
        local message = ('key size expected %d, got 5'):format(size)
        local err = t.fails('CryptoError', message, s:set_codec({algo = algo, key = 'short'}))
        t.eq(err.message, message)
        t.eq(s:set_codec({algo = algo, key = ('k'):rep(size), other = 'ignored'}), true)
    end
    t.fails('CryptoError', 'key size expected 16, got 0', s:set_codec({algo = 'aes128'}))
    t.eq(s:set_codec({algo = 'none', key = 'ignored'}), true)
end)

t.case('the default mode is cbc, and a codec may precede cfg', function()
    local a, b, plain = nodes.new(), nodes.quiet(), nodes.quiet()
    assert(a:set_codec({algo = 'aes128', key = KEY}))
    assert(a:cfg({uri = nodes.uri(), uuid = nodes.uuid()}))
    assert(b:set_codec({algo = 'aes128', mode = 'cbc', key = KEY}))
    assert(plain:probe_member(a.cfg.uri))
    t.sleep(0.05)
    nodes.join(b, a)
    t.eq({a:size(), plain:size()}, {2, 1})
    assert(a:set_codec({algo = 'none'}))
    nodes.join(plain, a)
end)

t.case('pairs gives each member once, under its UUID', function()
    local s = nodes.quiet()
    local unseen = {[s:self()] = true, [nodes.add(s)] = true, [nodes.add(s)] = true}
    for id, member in s:pairs() do
        t.eq({ffi.istype('struct tt_uuid', id), id, unseen[member]}, {true, member:uuid(), true})
        unseen[member] = nil
    end
    t.eq(next(unseen), nil)
end)

t.case('the present member can be removed inside pairs', function()
    local s = nodes.quiet()
    for _ = 1, 50 do nodes.add(s) end
    for id, member in s:pairs() do
        if member ~= s:self() then assert(s:remove_member(id)) end
    end
    t.eq(s:size(), 1)
end)

t.case('the table holds still between yields, and no method but delete and quit yields', function()
    local s, puppet, has_yielded = nodes.quiet(), Puppet.new(), false
    t.sleep(0.01)
    puppet:ping(s)
    fiber.new(function() has_yielded = true end)
    os.execute('sleep 0.1')
    assert(s:set_payload(1) and s:cfg({ack_timeout = 100}) and s:probe_member(nodes.uri()))
    assert(s:remove_member(nodes.add(s):uuid()) and s:set_codec({algo = 'none'}))
    t.eq({s:size(), has_yielded, s:member_by_uuid(puppet.uuid)}, {1, false})
    t.wait('the puppet shows', function() return s:size() == 2 end)
end)

for _, ending in ipairs({'delete', 'quit'}) do
    t.case('after ' .. ending .. ' every method raises, and cfg stays readable', function()
        local s = nodes.quiet()
        nodes.add(s)
        local uri, size, step, state, key = s.cfg.uri, s.size, s:pairs()
        key = step(state, key)
        t.eq(count(s[ending](s)), 0)
        for name in ([[size self pairs quit delete is_configured member_by_uuid add_member cfg
            remove_member probe_member broadcast set_payload set_payload_raw set_codec
            on_member_event]]):gmatch('%S+') do
            t.raises('the swim instance is deleted', function() s[name](s, {}) end)
        end
        t.raises('the swim instance is deleted', step, state, key)
        t.eq(pcall(size, s), false)
        t.eq(s.cfg.uri, uri)
    end)

    t.case('after ' .. ending .. ' members keep their last values, and are dropped', function()
        local s = nodes.quiet()
        assert(s:set_payload('last'))
        local self, other = s:self(), nodes.add(s)
        s[ending](s)
        t.wait('they are dropped', function() return self:is_dropped() and other:is_dropped() end)
        collectgarbage()
        t.eq({self:payload(), self:uri(), other:status()}, {'last', s.cfg.uri, 'alive'})
        t.eq(self:status(), ending == 'quit' and 'left' or 'alive')
    end)
end

t.case('an unconfigured instance can be deleted', function()
    local s = nodes.new()
    s:delete()
    t.raises('the swim instance is deleted', function() s:cfg({}) end)
end)

t.case('delete frees the port and tells nobody; quit tells the others', function()
    local s, deleted, quitter = nodes.quiet(), nodes.quiet(), nodes.quiet()
    local silent, polite = nodes.join(s, deleted), nodes.join(s, quitter)
    deleted:delete()
    t.eq(is_free(deleted.cfg.uri), true)
    quitter:quit()
    t.wait('the quitter has left', function() return polite:status() == 'left' end)
    t.eq(silent:status(), 'alive')
end)

t.case('an unreferenced instance is collected, whatever members and triggers remain', function()
    local witness, uri = nodes.quiet(), nodes.uri()
    local self, seen = (function()
        local s = assert(nodes.module.new({uri = uri, uuid = nodes.uuid()}))
        s:on_member_event(function() end)
        return s:self(), (nodes.join(witness, s))
    end)()
    t.wait('the port is free', function() return collectgarbage() and is_free(uri) end)
    t.eq({self:is_dropped(), self:uri(), self:status()}, {true, uri, 'alive'})
    t.eq(seen:status(), 'alive')
end)

t.case('a trigger that refers to its instance keeps it alive', function()
    local weak = setmetatable({}, {__mode = 'v'})
    for i, register in ipairs({
        function(s) s:on_member_event(function() return s end) end,
        function(s) s:on_member_event(function() end, s) end,
    }) do
        weak[i] = assert(nodes.module.new({uri = nodes.uri(), uuid = nodes.uuid()}))
        register(weak[i])
    end
    for _ = 1, 3 do
        collectgarbage()
        t.sleep(0.01)
    end
    for i = 1, 2 do
        nodes.join(nodes.quiet(), weak[i])
        weak[i]:delete()
    end
    t.wait('both are collected', function() return collectgarbage() and next(weak) == nil end)
end)

t.case('an instance takes fields of the user', function()
    local s = nodes.quiet()
    for _, name in ipairs({'foo', 'node', 'view', 'handle', 'id', 'triggers', 1}) do s[name] = 1 end
    t.eq({s.foo, s:size(), s.unset}, {1, 1})
end)

t.run()
