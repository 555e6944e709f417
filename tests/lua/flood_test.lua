-- A node under a memory cap is flooded with garbage, while a peer probes and calls it.
-- FLOOD sets how many datagrams must reach it under each codec.
local digest, fiber, socket = require('digest'), require('fiber'), require('socket')
local Process = require('support.process')
local nodes, t = require('support.nodes'), require('support.test')

local FLOOD = tonumber(os.getenv('FLOOD')) or 50000
local HEADROOM_KIB, FLAT_KIB, FEW_LINES = 8192, 512, 30
local TIMERS = {heartbeat_rate = 0.05, ack_timeout = 5}

local function kib(process, field)
    local file = assert(io.open(('/proc/%d/status'):format(process.pid)))
    local value = tonumber(file:read('*a'):match(field .. ':%s*(%d+)'))
    file:close()
    return value
end

local function start_victim(codec)
    local victim, options = Process.start(), {uri = nodes.uri(), uuid = nodes.uuid()}
    victim:call(function(...)
        local s = assert(require('swimring').new((...)))
        assert(s:set_codec((select(2, ...))))
        assert(s:on_call(function(_, data) return data end))
        package.loaded.victim = s
    end, nodes.merge(options, TIMERS), codec)
    local cap = (kib(victim, 'VmData') + HEADROOM_KIB) * 1024
    t.eq(os.execute(('prlimit --pid %d --data=%d'):format(victim.pid, cap)), 0)
    return victim, options
end

local function stats_of(victim)
    return victim:call(function() return package.loaded.victim:stats() end)
end

local function real_packet(peer)
    local ear, port = socket('AF_INET', 'SOCK_DGRAM', 'udp'), nodes.port()
    assert(ear:bind('127.0.0.1', port))
    assert(peer:probe_member(port))
    assert(ear:readable(20))
    local packet = ear:recv()
    ear:close()
    return packet
end

local noise = digest.urandom(2 ^ 17)

local function random_bytes(size)
    local from = math.random(2 ^ 16)
    return noise:sub(from, from + size - 1)
end

-- Without GCM, a changed byte can make a real packet another member's, so there it is only cut.
local function garbage(real, is_authenticated)
    local kind, at = math.random(100), math.random(#real - 1)
    if kind == 1 then return random_bytes(math.random(1473, 65507)) end
    if kind <= 20 then return real .. random_bytes(math.random(1473, 2000)) end
    if kind <= 50 then return random_bytes(math.random(1472)) end
    if kind <= 75 or not is_authenticated then return real:sub(1, at) end
    return real:sub(1, at - 1) .. string.char((real:byte(at) + 1) % 256) .. real:sub(at + 1)
end

-- Each thousand comes from a new address.
local function send_thousand(uri, real, is_authenticated)
    local mouth = socket('AF_INET', 'SOCK_DGRAM', 'udp')
    assert(mouth:bind(('127.1.%d.%d'):format(math.random(250), math.random(250)), 0))
    assert(mouth:sysconnect(uri:match('(.*):(.*)')))
    for _ = 1, 1000 do mouth:syswrite(garbage(real, is_authenticated)) end
    mouth:close()
    fiber.yield()
end

local function withstands_flood(codec)
    local victim, options = start_victim(codec)
    local peer = nodes.quiet(nodes.merge(TIMERS, {seeds = options.uri}))
    assert(peer:set_codec(codec))
    assert(peer:wait_joined(20))
    local real, dropped, early_kib = real_packet(peer), 0, nil
    while dropped < FLOOD do
        send_thousand(options.uri, real, codec.mode == 'gcm')
        t.eq(peer:call(options.uuid, 'still here', 20), 'still here')
        dropped = 0
        for _, count in pairs(stats_of(victim).drops) do dropped = dropped + count end
        victim:call(function() collectgarbage() end)
        early_kib = early_kib or dropped >= FLOOD / 5 and kib(victim, 'RssAnon')
    end
    local growth, lines = kib(victim, 'RssAnon') - early_kib, select(2, victim:log():gsub('\n', ''))
    print(('# %d dropped, %d KiB more, %d log lines'):format(dropped, growth, lines))
    assert(growth < FLAT_KIB, 'it grew')
    assert(lines <= FEW_LINES, victim:log())
    t.eq({peer:stats().suspicions, stats_of(victim).suspicions}, {0, 0}, 'suspicions')
    t.eq({peer:size(), stats_of(victim).members.alive}, {2, 2}, 'members')
end

for _, mode in ipairs({'none', 'cbc', 'gcm'}) do
    t.case('a flooded node stays alive, flat and quiet under ' .. mode, function()
        withstands_flood(mode == 'none' and {algo = mode} or
                         {algo = 'aes256', mode = mode, key = ('k'):rep(32)})
    end)
end

t.run()
