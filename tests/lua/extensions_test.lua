-- What swimring adds to the API of `swim` for membership.
local fiber = require('fiber')
local Process, Puppet = require('support.process'), require('support.puppet')
local Remote = require('support.remote')
local nodes, t = require('support.nodes'), require('support.test')
local swimring = require('swimring')

local OLD = {algo = 'aes256', mode = 'cbc', key = ('o'):rep(32)}
local NEW = {algo = 'aes256', mode = 'gcm', key = ('n'):rep(32)}

local function notices_of(s)
    local seen = {}
    s:on_notice(function(notice, details, ctx) seen[notice] = ctx and details end, 'ctx')
    return function(notice) return t.wait(notice, function() return seen[notice] end) end
end

local function exchange(a, b)
    local value = nodes.uuid()
    assert(a:set_payload(value))
    local member = b:member_by_uuid(a.cfg.uuid)
    t.wait('the payload arrives', function() return member:payload() == value end)
end

t.case('seeds are a list or one URI, and after wait_joined the table is there', function()
    local seed, port = nodes.lively(), nodes.port()
    nodes.join(seed, nodes.lively({uri = port}))
    assert(seed:set_payload('seed'))
    for i, seeds in ipairs({{nodes.uri(), seed.cfg.uri}, port, ' LocalHost:' .. port .. '\n'}) do
        local s = nodes.lively({seeds = seeds})
        t.eq({s:wait_joined(20), s:wait_joined(0), s.cfg.seeds}, {true, true, seeds})
        t.eq({s:size(), s:member_by_uuid(seed.cfg.uuid):payload()}, {2 + i, 'seed'})
        t.wait('all know it', function() return seed:size() == 2 + i end)
        t.sleep(0.1)
    end
end)

t.case('wait_joined says why it failed, and every waiter hears of a late join', function()
    local uri, results = nodes.uri(), fiber.channel(2)
    local s = nodes.lively({seeds = {uri}})
    for _ = 1, 2 do fiber.create(function() results:put({s:wait_joined()}) end) end
    t.fails('SwimError', 'swim.wait_joined: could not join: no answer from ' .. uri,
            s:wait_joined(0.05))
    t.raises('expected number timeout', s.wait_joined, s, '1')
    nodes.lively({uri = uri})
    t.eq({results:get(20), results:get(20)}, {{true}, {true}})
end)

t.case('a wait ends when its instance is deleted or its fiber cancelled', function()
    local s, results = nodes.quiet(), fiber.channel(2)
    local function wait() results:put({pcall(s.wait_joined, s)}, 0) end
    fiber.create(wait):cancel()
    t.contains(results:get(20)[2], 'fiber is cancelled')
    fiber.create(wait)
    s:delete()
    t.fails('SwimError', 'the swim instance is deleted', unpack(results:get(20), 2, 3))
end)

t.case('a bad option names its cause, and changes nothing', function()
    local s = nodes.quiet()
    local function fails(part, options)
        t.fails('IllegalParams', part, s:cfg(nodes.merge(options, {uri = nodes.uri()})))
    end
    fails('"db1"', {seeds = {'db1'}})
    fails('invalid address', {seeds = {'127.0.0.1:1\0'}})
    fails('at most 255 bytes', {cluster = ('c'):rep(256)})
    fails('stall_limit', {stall_limit = 0})
    fails('from 512 to 1472', {max_packet_size = -1})
    fails('INADDR_ANY', {advertise_uri = '0.0.0.0:1'})
    t.fails('SocketError', 'cannot look up db.invalid', s:cfg({advertise_uri = 'db.invalid:1'}))
    t.raises('seeds must be a list', s.cfg, s, {seeds = {first = 1}})
    t.raises('expected string URI or port number', s.cfg, s, {seeds = {true}})
    t.raises('expected string cluster', s.cfg, s, {cluster = 1})
    t.raises('expected whole number max_packet_size', s.cfg, s, {max_packet_size = 600.5})
    t.eq({s:self():uri(), s:self():incarnation().version, s.cfg.seeds}, {s.cfg.uri, 0ULL})
end)

t.case('a node on 0.0.0.0 is known by its advertise_uri', function()
    for host, ip in pairs({['127.0.0.5'] = '127.0.0.5', localhost = '127.0.0.1'}) do
        local port = nodes.port()
        local s = nodes.lively({uri = '0.0.0.0:' .. port, advertise_uri = host .. ':' .. port})
        local stock = Remote.new(Remote.stock_process(), 'swim')
        assert(s:probe_member(stock.uri))
        stock:expect({uuid = s.cfg.uuid}, {uri = ip .. ':' .. port})
        t.eq(s:self():uri(), ip .. ':' .. port)
    end
end)

t.case('cfg moves a node between 0.0.0.0 and an address on one port', function()
    local port = nodes.port()
    local s = nodes.lively({uri = '0.0.0.0:' .. port, advertise_uri = '127.0.0.1:' .. port})
    for _, ip in ipairs({'127.0.0.1', '0.0.0.0'}) do
        assert(s:cfg({uri = ip .. ':' .. port}))
        assert(nodes.lively({seeds = {port}}):wait_joined(20))
    end
end)

t.case('reconfigure returns what is left out to its default', function()
    local s = nodes.lively({max_packet_size = 512, advertise_uri = '127.0.0.5:1'})
    local uri, payload = s.cfg.uri, ('x'):rep(1000)
    t.fails('IllegalParams', 'max_packet_size', s:set_payload_raw(payload))
    assert(s:reconfigure({heartbeat_rate = 2}))
    assert(s:set_payload_raw(payload))
    t.eq({s.cfg.uri, s.cfg.heartbeat_rate, s.cfg.max_packet_size}, {uri, 2})
    assert(s:self():uri():find('^127%.0%.0%.1:'))
end)

t.case('clusters of different names stay apart', function()
    local a, b = nodes.lively({cluster = 'orders'}), nodes.lively({cluster = 'billing'})
    assert(b:probe_member(a.cfg.uri))
    t.sleep(0.05)
    nodes.join(nodes.lively({cluster = ' Orders'}), a)
    t.eq({a:size(), b:size()}, {2, 1})
end)

t.case('max_packet_size bounds every datagram, and so the payload', function()
    local s, puppet = nodes.quiet({max_packet_size = 600}), Puppet.new()
    t.fails('IllegalParams', 'max_packet_size', s:set_payload_raw(('x'):rep(600)))
    for _ = 1, 50 do nodes.join(nodes.quiet(), s) end
    puppet:ping(s)
    local size = #puppet:receive()
    assert(size > 300 and size <= 600, size)
end)

t.case('stats count packets, drops and members', function()
    local s, puppet = nodes.quiet(), Puppet.new()
    t.eq({s:stats().packets_received, s:stats().members.alive}, {0, 1})
    puppet:send(s, 'not a packet')
    puppet:join(s)
    local stats = s:stats()
    t.eq({stats.packets_received, stats.drops.malformed, stats.members.alive}, {2, 1, 2})
    assert(stats.packets_sent >= 1 and stats.bytes_sent > stats.packets_sent)
end)

t.case("a member's stats tell its kind, round trip and last contact", function()
    local s = nodes.lively()
    t.eq(nodes.add(s):stats(), {kind = 'unknown', payload_is_current = false})
    local stock, native = Puppet.new():join(s), nodes.join(s, nodes.lively())
    t.eq({stock:stats().kind, stock:stats().payload_is_current}, {'stock', false})
    t.wait('it is measured', function() return native:stats().round_trip end)
    local stats = native:stats()
    t.eq({stats.kind, stats.payload_is_current}, {'native', true})
    assert(stats.round_trip > 0 and stats.since_contact >= 0 and stats.since_contact < 20)
    assert(s:remove_member(stock:uuid()))
    t.eq(stock:stats(), nil)
end)

t.case('a node hears that it joined, and that it was declared dead', function()
    local s, puppet = nodes.lively({generation = 1}), Puppet.new()
    local expect = notices_of(s)
    nodes.join(s, nodes.lively())
    expect('joined')
    local port = tonumber(s.cfg.uri:match('%d+$'))
    puppet:ping(s, puppet:record({uuid = s.cfg.uuid, port = port, version = 0, status = 'dead'}))
    t.eq(expect('declared_dead'), {})
    t.eq(s:self():status(), 'alive')
end)

t.case('the newer holder of a UUID hears of the older, and yields', function()
    local witness, holder = nodes.lively(), nodes.lively()
    local member = nodes.join(witness, holder)
    t.sleep(0.5)
    local double = nodes.lively({uuid = holder.cfg.uuid, seeds = witness.cfg.uri})
    t.eq(notices_of(double)('duplicate_uuid'), {uri = holder.cfg.uri, yielded = true})
    t.wait('the holder has it', function() return member:uri() == holder.cfg.uri end)
end)

t.case('a host that hangs past stall_limit falls silent, comes back and hears of both', function()
    local process = Process.start()
    local timers = {heartbeat_rate = 0.05, ack_timeout = 0.1, gc_mode = 'off'}
    local hung = Remote.new(process, 'swimring', nodes.merge(timers, {stall_limit = 0.5}))
    local witness = Remote.form({Remote.new(Process.here, 'swimring', timers), hung})[1]
    local notices = process:call(function(key)
        local seen = {}
        package.loaded[key].s:on_notice(function(notice) seen[notice] = true end)
        os.execute('sleep 3')
        repeat require('fiber').sleep(0.01) until seen.resumed
        return seen
    end, hung.key)
    t.eq(notices.stalled, true)
    witness:expect_report(hung, 'dead')
    witness:expect(hung)
end)

t.case('a cluster moves to gcm and a new key without losing touch', function()
    local a, b = nodes.lively(), nodes.lively()
    assert(a:set_codec(OLD) and b:set_codec(OLD))
    nodes.join(a, b)
    for _, codec in ipairs({
        nodes.merge(OLD, {accept = {NEW}}), nodes.merge(NEW, {accept = {OLD}}), NEW,
    }) do
        for _, s in ipairs({a, b}) do
            assert(s:set_codec(codec))
            exchange(a, b)
            exchange(b, a)
        end
    end
    local outdated = nodes.lively({seeds = a.cfg.uri})
    assert(outdated:set_codec(OLD))
    t.fails('SwimError', 'could not join', outdated:wait_joined(0.2))
    assert(a:stats().drops.undecryptable > 0)
end)

t.case('a bad accepted codec is refused like a bad sending one', function()
    local s = nodes.quiet()
    local function accepting(list) return s:set_codec(nodes.merge(NEW, {accept = list})) end
    t.fails('CryptoError', 'key size expected 16, got 1', accepting({{algo = 'aes128', key = 'k'}}))
    t.fails('Full', 'the limit is 4', accepting({OLD, OLD, OLD, OLD, OLD}))
    t.fails('IllegalParams', 'gcm', s:set_codec({algo = 'des', mode = 'gcm', key = ('k'):rep(8)}))
    t.raises('unknown crypto algorithm', accepting, {{algo = 'rot13'}})
    t.raises('accept must be a list', accepting, OLD)
    nodes.join(nodes.quiet(), s)
end)

t.case('a misspelt mode or accept is refused, and other unknown fields are ignored', function()
    local s, key = nodes.quiet(), ('k'):rep(16)
    local codec = {algo = 'aes128', key = key}
    local function set(extra) return s:set_codec(nodes.merge(codec, extra)) end
    t.raises('unknown option mod; did you mean mode?', set, {mod = 'GCM'})
    t.raises('unknown option acept; did you mean accept?', set, {acept = {OLD}})
    t.raises('unknown option mod', set, {accept = {{algo = 'aes128', key = key, mod = 'gcm'}}})
    t.eq(set({comment = 'from the vault', owners = {'ops'}}), true)
    t.eq(s:stats().packets_unreadable, {})
end)

t.case('set_codec right after new lets no plain packet out', function()
    local puppet = Puppet.new()
    local s = nodes.lively({seeds = puppet.uri})
    assert(s:add_member({uri = puppet.uri, uuid = puppet.uuid}))
    os.execute('sleep 0.02')
    assert(s:set_codec(OLD))
    local datagram = puppet:receive()
    local decrypt = require('crypto').cipher.aes256.cbc.decrypt
    t.contains(decrypt(datagram:sub(17), OLD.key, datagram:sub(1, 16)), s:self():uuid():bin())
end)

t.case('a pairs loop that yields meets each lasting member once', function()
    local s, visits = nodes.quiet(), {}
    for _ = 1, 20 do visits[nodes.add(s)] = 0 end
    local passing = nodes.add(s)
    for _, member in s:pairs() do
        visits[member] = visits[member] and visits[member] + 1
        assert(s:remove_member(passing:uuid()))
        passing = visits[member] and nodes.add(s) or passing
        fiber.yield()
        collectgarbage()
    end
    for _, count in pairs(visits) do t.eq(count, 1) end
end)

t.case('a cancelled fiber can still delete its instance', function()
    local s, results = nodes.quiet(), fiber.channel(1)
    fiber.create(function()
        pcall(fiber.sleep, 100)
        results:put({pcall(s.delete, s)}, 0)
    end):cancel()
    t.eq(results:get(20), {true})
end)

t.case('poll only sleeps, since fibers drain', function()
    local s = nodes.quiet()
    Puppet.new():ping(s)
    for _ = 1, 2000 do swimring.poll(s:size() == 1 and 0.01 or 0) end
    t.eq(s:size(), 2)
end)

t.run()
