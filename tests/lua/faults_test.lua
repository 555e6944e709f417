-- The faults of Tarantool's own module, which swimring must not have. docs/migrating.md lists them.
local clock, fiber, msgpack = require('clock'), require('fiber'), require('msgpack')
local Process, Puppet = require('support.process'), require('support.puppet')
local Remote = require('support.remote')
local nodes, t = require('support.nodes'), require('support.test')
local swimring = require('swimring')

local WATCHFUL = {heartbeat_rate = 0.2, ack_timeout = 0.2, gc_mode = 'off'}

local function cluster(size, options, payload)
    local all = {}
    for i = 1, size do
        all[i] = nodes.new(nodes.merge({uri = nodes.uri(), uuid = nodes.uuid()}, options))
        assert(all[i]:set_payload_raw(payload))
        assert(all[i]:probe_member(all[1].cfg.uri))
    end
    for _, s in ipairs(all) do t.wait('all have met', function() return s:size() == size end) end
    return all
end

t.case('a dead member is noticed on default timers', function()
    local all = cluster(3)
    local victim = table.remove(all)
    local seen = {}
    for i, s in ipairs(all) do seen[i] = s:member_by_uuid(victim.cfg.uuid) end
    victim:delete()
    t.wait('it is dead', function()
        return seen[1]:status() == 'dead' and seen[2]:status() == 'dead'
    end)
end)

t.case('every payload reaches each of 100 members', function()
    local payload = ('p'):rep(100)
    for _, s in ipairs(cluster(100, {heartbeat_rate = 0.5}, payload)) do
        for _, member in s:pairs() do
            t.wait('the payload arrives', function() return member:payload_str() == payload end)
        end
    end
end)

t.case('a busy Lua thread is not declared dead', function()
    local process = Process.start()
    local busy = Remote.new(process, 'swimring', WATCHFUL)
    local witness = Remote.new(Process.start(), 'swimring', WATCHFUL)
    Remote.form({witness, busy})
    process:call(function() os.execute('sleep 4') end)
    t.eq(witness:history(busy).dead, nil)
    witness:expect(busy)
end)

t.case('quit and an immediate exit is a quit', function()
    local process = Process.start()
    local witness, quitter = Remote.new(Process.start(), 'swim'), Remote.new(process, 'swimring')
    Remote.form({witness, quitter})
    t.eq(pcall(process.call, process, function(key)
        package.loaded[key].s:quit()
        require('ffi').cdef('void _exit(int)')
        require('ffi').C._exit(0)
    end, quitter.key), false)
    witness:expect_report(quitter, 'left')
end)

t.case('the port is free when quit returns', function()
    local s = nodes.quiet()
    nodes.add(s)
    s:quit()
    t.eq(nodes.quiet({uri = s.cfg.uri}):self():uri(), s.cfg.uri)
end)

for _, ending in ipairs({'quit', 'delete'}) do
    t.case(ending .. ' inside a trigger returns, and ends the delivery', function()
        local s, calls = nodes.quiet(), {}
        s:on_member_event(function() table.insert(calls, 'too late') end)
        s:on_member_event(function()
            s[ending](s)
            fiber.sleep(0.01)
            table.insert(calls, 'returned')
        end)
        nodes.add(s)
        nodes.add(s)
        t.wait('it returns', function() return calls[1] end)
        t.sleep(0.05)
        t.eq(calls, {'returned'})
        nodes.quiet({uri = s.cfg.uri})
    end)
end

t.case("one trigger's error is logged and skips no other", function()
    local process = Process.run([[
        local s = require('swimring').new()
        s:on_member_event(function() print('the other ran') os.exit(0) end)
        s:on_member_event(function() error('100% on purpose') end)
        s:cfg({uri = 0, uuid = require('uuid').str()})
        require('fiber').sleep(30)
    ]])
    t.eq(process.output, 'the other ran\n')
    t.contains(process:log(), '100% on purpose')
end)

t.case('a trigger keeps its ctx after a nil, and is removed by its function', function()
    local s, got = nodes.quiet(), nil
    local function trigger(_, _, ctx) got = ctx end
    s:on_member_event(trigger, nil, {'ctx'})
    nodes.add(s)
    t.eq(t.wait('it runs', function() return got end), {'ctx'})
    s:on_member_event(nil, trigger)
    t.eq(s:on_member_event(), {})
end)

t.case("a new event does not cut a trigger's sleep short", function()
    local s, slept = nodes.quiet(), nil
    s:on_member_event(function()
        local since = clock.monotonic()
        fiber.sleep(0.5)
        slept = slept or clock.monotonic() - since
    end)
    t.wait('it wakes', function() return nodes.add(s) and slept end)
    assert(slept > 0.25, slept)
end)

t.case('nested pairs loops have a cursor each', function()
    local s, visits = nodes.quiet(), 0
    for _ = 1, 4 do nodes.add(s) end
    for _ in s:pairs() do
        for _ in s:pairs() do visits = visits + 1 end
    end
    t.eq(visits, 25)
end)

t.case('nil is no member, and no incarnation', function()
    local s = nodes.quiet()
    t.eq({s:member_by_uuid(nil), s:member_by_uuid(box.NULL)}, {})
    t.eq({s:self():incarnation() == nil, s:self():incarnation() ~= nil}, {false, true})
end)

t.case('an impossible port or timer is refused', function()
    local function new(options)
        return swimring.new(nodes.merge({uri = 0, uuid = nodes.uuid()}, options))
    end
    t.fails('SocketError', 'invalid uri "70000"', new({uri = 70000}))
    t.fails('IllegalParams', 'port', nodes.quiet():broadcast(70000))
    for _, value in ipairs({-5, 0, 0 / 0}) do
        t.fails('IllegalParams', 'heartbeat_rate', new({heartbeat_rate = value}))
        t.fails('IllegalParams', 'ack_timeout', new({ack_timeout = value}))
    end
end)

t.case('generation may be a 64-bit integer', function()
    for _, generation in ipairs({fiber.time64(), 5LL, -1ULL}) do
        t.eq(nodes.quiet({generation = generation}):self():incarnation().generation, generation)
    end
    t.raises('generation should be non-negative integer', swimring.new, {generation = -1LL})
end)

t.case('bytes that are not exactly one value come back as a string', function()
    local s = nodes.quiet()
    local false_lengths, too_deep = ('\xdd\4\0\0\0'):rep(64), ('\x91'):rep(999) .. '\1'
    for _, bytes in ipairs({'hello', '\xc1', false_lengths, too_deep}) do
        assert(s:set_payload_raw(bytes))
        t.eq(s:self():payload(), bytes)
    end
end)

t.case('a truncated packet is not applied at all', function()
    local s, puppet = nodes.quiet(), Puppet.new()
    puppet:send(s, (puppet:meta() .. puppet:ping_body(puppet:record())):sub(1, -3))
    Puppet.flush(s)
    t.eq(s:member_by_uuid(puppet.uuid), nil)
end)

t.case('a record that a stock node can get wrong is skipped, and the rest applies', function()
    local s, puppet = nodes.quiet(), Puppet.new()
    local member = puppet:join(s, puppet:record({uuid = nodes.uuid(), port = 0}),
                               puppet:record({payload = msgpack.encode('after')}))
    t.eq({member:payload(), s:size()}, {'after', 2})
end)

t.case('a routed body over 1,401 bytes is not forwarded', function()
    local s, origin, target = nodes.quiet(), Puppet.new(), Puppet.new()
    local function body(size) return (origin:ping_body() .. ('\0'):rep(size)):sub(1, size) end
    origin:send(s, origin:meta(target) .. body(1402))
    origin:send(s, origin:meta(target) .. body(1401))
    t.eq(target:receive():sub(-1401), body(1401))
    Puppet.flush(s)
    t.eq(target.socket:recv(2048), nil)
end)

t.case('bad packets are logged with their sender, sparingly, and so are deaths', function()
    local process, puppet = Process.start(), Puppet.new()
    process:call(function() box.cfg({log_level = 4, wal_mode = 'none'}) end)
    local node, victim = Remote.new(process, 'swimring', WATCHFUL), nodes.quiet()
    node:add({uuid = victim.cfg.uuid, uri = victim.cfg.uri})
    for _ = 1, 100 do
        assert(puppet.socket:sendto('127.0.0.1', node.uri:match('%d+$'), 'not a packet'))
    end
    victim:delete()
    local function lines(...)
        local found = 0
        for line in process:log():gmatch('W> [^\n]*') do
            local fits = true
            for _, part in ipairs({...}) do fits = fits and line:find(part, 1, true) end
            found = found + (fits and 1 or 0)
        end
        return found
    end
    t.wait('the death is logged', function() return lines(victim.cfg.uuid, 'dead') > 0 end)
    assert(lines(puppet.uri) > 0 and lines(puppet.uri) <= 30, process:log())
end)

t.run({at_once = 4})
