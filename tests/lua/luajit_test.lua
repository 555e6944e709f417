-- The module under plain LuaJIT, which has no fibers and none of Tarantool's types.
local ffi = require('ffi')
local nodes, t = require('support.nodes'), require('support.test')
local msgpack, swimring = require('swimring.msgpack'), require('swimring')

ffi.cdef('int poll(void *, unsigned long, int);')

local function is_readable(milliseconds)
    local watched = ffi.new('struct { int fd; short events, returned; }', swimring.fd(), 1)
    return ffi.C.poll(watched, 1, milliseconds) == 1
end

-- Runs a script with Tarantool's own module, and returns the pipe with its output.
local function start_stock(script)
    local path = os.getenv('TMPDIR') .. '/stock' .. nodes.port() .. '.lua'
    local file = assert(io.open(path, 'w'))
    file:write(script)
    file:close()
    local command = ('exec timeout --foreground -s KILL 30 %s %s'):format(t.TARANTOOL, path)
    return assert(io.popen(command))
end

t.case('polling before there is any node does nothing', function()
    swimring.poll(0.001)
    t.eq(is_readable(0), false)
end)

t.case('UUIDs are lower-case strings', function()
    local id = nodes.uuid()
    local s = nodes.quiet({uuid = id:upper()})
    t.eq({s:self():uuid(), s:member_by_uuid(id) == s:self()}, {id, true})
    for key, member in s:pairs() do t.eq({key, member:stats().kind}, {id, 'native'}) end
    t.raises('expected string UUID', s.member_by_uuid, s, 1ULL)
end)

t.case('errors are tables that read like text', function()
    local s = nodes.quiet()
    local err = t.fails('SocketError', 'bind', swimring.new({uri = s.cfg.uri, uuid = s.cfg.uuid}))
    t.eq({err.errno, err:match('^%a+'), tostring(err)}, {98, 'bind', err.message})
    t.eq('<' .. err .. '>', '<' .. err.message .. '>')
    t.fails('IllegalParams', 'db.invalid', s:cfg({seeds = 'db.invalid'}))
end)

t.case('the table changes, and triggers run, only inside poll', function()
    local a, b, seen = nodes.lively(), nodes.lively(), {}
    swimring.poll()
    a:on_member_event(function(member, event) seen[member:uuid()] = event:is_new() end)
    local added = nodes.add(a):uuid()
    assert(b:probe_member(a.cfg.uri))
    os.execute('sleep 0.1')
    t.eq({a:size(), seen}, {2, {}})
    t.wait('both are reported', function() return seen[added] and seen[b.cfg.uuid] ~= nil end)
end)

t.case('an event loop needs only the descriptor', function()
    local a, b, seen = nodes.quiet(), nodes.quiet(), {}
    local function run_until(payload)
        repeat
            assert(is_readable(20000), 'the descriptor stayed silent')
            swimring.poll()
        until seen[payload]
    end
    a:on_member_event(function(member) seen[member:payload() or ''] = true end)
    assert(b:set_payload('from a peer') and b:probe_member(a.cfg.uri))
    run_until('from a peer')
    b:delete()
    t.wait('all is drained', function() return not is_readable(50) end)
    assert(a:set_payload('from a command'))
    run_until('from a command')
end)

t.case('a call that waits polls meanwhile, also inside a trigger', function()
    local seed, other, outcome = nodes.lively(), nodes.lively(), nil
    t.fails('SwimError', 'could not join', other:wait_joined(0.02))
    seed:on_notice(function()
        assert(other:cfg({seeds = seed.cfg.uri}))
        outcome = other:wait_joined(20)
    end)
    t.eq(nodes.lively({seeds = seed.cfg.uri}):wait_joined(20), true)
    t.wait('the trigger has waited', function() return outcome end)
    assert(other:member_by_uuid(seed.cfg.uuid))
end)

t.case('a trigger may fail, and may end its instance', function()
    local s, has_quit = nodes.quiet(), false
    s:on_member_event(function()
        s:quit()
        has_quit = true
    end)
    s:on_member_event(function() error('on purpose') end)
    nodes.add(s)
    t.wait('it has quit', function() return has_quit end)
    t.raises('the swim instance is deleted', s.size, s)
end)

t.case('an unreferenced instance frees its port', function()
    local options = {uri = nodes.uri(), uuid = nodes.uuid()}
    local member = assert(swimring.new(options)):self()
    t.wait('it is collected', function() return collectgarbage() and member:is_dropped() end)
    collectgarbage()
    nodes.new(options)
end)

t.case('payloads cross to a stock Tarantool node and back, encrypted', function()
    local s, id = nodes.lively(), nodes.uuid()
    local value = {text = 'x', list = {1, -2.5, msgpack.NULL, true}, big = 2ULL ^ 63 + 1}
    assert(s:set_codec({algo = 'aes128', key = ('k'):rep(16)}) and s:set_payload(value))
    local stock = start_stock(([[
        local fiber = require('fiber')
        local s = require('swim').new({uri = 0, uuid = %q, heartbeat_rate = 0.05})
        s:set_codec({algo = 'aes128', key = ('k'):rep(16)})
        s:add_member({uri = %q, uuid = %q})
        local peer = s:member_by_uuid(%q)
        repeat fiber.sleep(0.01) until peer:payload()
        s:set_payload({echo = peer:payload(), id = s:self():uuid()})
        repeat fiber.sleep(0.01) until peer:status() == 'left'
        io.write('saw it leave')
        os.exit(0)
    ]]):format(id, s.cfg.uri, s.cfg.uuid, s.cfg.uuid))
    local member = t.wait('it joins', function() return s:member_by_uuid(id) end)
    t.eq(t.wait('it answers', function() return member:payload() end), {echo = value, id = id})
    s:quit()
    t.eq(stock:read('*a'), 'saw it leave')
    stock:close()
end)

t.run()
