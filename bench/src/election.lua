-- Times the election beside a three-member etcd with the same timeout. bench/election runs it.
local clock, fiber, fio = require('clock'), require('fiber'), require('fio')
local http, json, popen = require('http.client'), require('json'), require('popen')
local socket, swimring = require('socket'), require('swimring')

local LEASE = 1
-- Each kill ends this many elections, and so gives as many samples.
local ELECTIONS = 10
local HANDOVERS = 100
local now = clock.monotonic

local UUIDS, URIS = {}, {}
for i = 1, 3 do
    UUIDS[i], URIS[i] = ('00000000-0000-4000-8000-%012d'):format(i), '127.0.0.1:' .. 23300 + i
end

-- A voter: prints the time whenever it has become a leader, and obeys lines on its input.
local function voter(index, dir, count)
    local s = assert(swimring.new({uuid = UUIDS[index], uri = URIS[index], seeds = URIS}))
    local all = {}
    io.stdout:setvbuf('line')
    for name = 1, count do
        local e = assert(s:election({
            name = tostring(name), voters = UUIDS, state_dir = dir .. '/' .. index, lease = LEASE,
            preempt_after = count > 1 and 0.2,
        }))
        -- The trigger for a vacancy may run when the term has begun, and so see it too.
        local printed_term
        e:on_change(function()
            local term = e:is_leader() and e:status().term
            if term and term ~= printed_term then print(('%.6f'):format(now())) end
            printed_term = term or printed_term
        end)
        all[name] = e
    end
    while socket.iowait(0, 'R') do
        local command = io.read() or os.exit(0)
        print(('%.6f'):format(now()))
        if command == 'quit' then
            s:quit()
            os.exit(0)
        end
        assert(all[1]:resign())
    end
end

if arg[1] == 'voter' then return voter(tonumber(arg[2]), arg[3], tonumber(arg[4])) end

local KILLS = assert(tonumber(arg[1]), 'expected the number of kills')
local root = fio.tempdir()

local function milliseconds(samples, share)
    table.sort(samples)
    return samples[math.ceil(#samples * share)] * 1000
end

local function row(...) print(('%-32s %10s %10s %8s %8s'):format(...)) end

local function figure(number) return number and ('%.2f'):format(number) or '-' end

-- The target is for the 99th percentile.
local function report(name, ours, theirs, target)
    for _, share in ipairs({0.5, 0.99}) do
        local own, peer = milliseconds(ours, share), theirs and milliseconds(theirs, share)
        row(('%s, p%d of %d, ms'):format(name, share * 100, #ours), figure(own), figure(peer),
            figure(peer and peer / own), figure(share > 0.5 and target))
    end
end

local function start_voter(index, name, count, times)
    local command = ('exec tarantool %s voter %d %s/%s %d 2>/dev/null')
    local process = assert(popen.shell(command:format(arg[0], index, root, name, count), 'rw'))
    fiber.create(pcall, function()
        repeat
            local text = process:read()
            for time in text:gmatch('%S+') do times:put({index = index, time = tonumber(time)}) end
        until text == ''
    end)
    return process
end

local function take(times) return assert(times:get(20), 'no leader') end

local function drain(times)
    while times:get(0) do fiber.yield() end
end

local function kill(process)
    process:signal(popen.signal.SIGKILL)
    local killed_at = now()
    process:wait()
    return killed_at
end

local function crashes()
    local times, voters, samples = fiber.channel(1000), {}, {}
    for i = 1, 3 do voters[i] = start_voter(i, 'crash', ELECTIONS, times) end
    for _ = 1, KILLS do
        local led = 0
        while led < ELECTIONS do led = led + (take(times).index == 1 and 1 or 0) end
        fiber.sleep(math.random() * LEASE / 4)
        drain(times)
        local killed_at = kill(voters[1])
        for _ = 1, ELECTIONS do table.insert(samples, take(times).time - killed_at) end
        voters[1] = start_voter(1, 'crash', ELECTIONS, times)
    end
    for _, process in ipairs(voters) do kill(process) end
    return samples
end

local function handovers(command, count)
    local times, voters, samples = fiber.channel(1000), {}, {}
    for i = 1, 3 do voters[i] = start_voter(i, command, 1, times) end
    local leader = take(times).index
    fiber.sleep(LEASE * 1.5)
    -- The first term may not have lasted.
    while not times:is_empty() do leader = take(times).index end
    for i = 1, count do
        voters[leader]:write(command .. '\n')
        local old, a, b = leader, take(times), take(times)
        samples[i], leader = math.abs(b.time - a.time), a.index == old and b.index or a.index
        if command == 'quit' then
            voters[old]:wait()
            voters[old] = start_voter(old, command, 1, times)
        end
        fiber.sleep(command == 'quit' and LEASE * 0.6 or 0.02)
    end
    for _, process in ipairs(voters) do
        assert(process:info().status.state == popen.state.ALIVE, 'a voter has exited')
        kill(process)
    end
    return samples
end

-- What the library does to save an entry. A handover waits for one of these.
local function saves()
    local samples = {}
    local file = fio.open(root .. '/record', {'O_WRONLY', 'O_CREAT'}, tonumber('644', 8))
    for i = 1, HANDOVERS do
        local started = now()
        assert(file:write(('x'):rep(100)) and file:fdatasync())
        samples[i] = now() - started
    end
    return samples
end

local function lease_checks()
    require('log').level(2)
    local s = assert(swimring.new({uuid = UUIDS[1], uri = 0}))
    local e = assert(s:election({voters = {UUIDS[1]}, state_dir = root .. '/alone'}))
    assert(e:wait_leader(20))
    local calls, held, started = 1e7, 0, now()
    for _ = 1, calls do held = held + (e:is_leader() and 1 or 0) end
    local nanoseconds = (now() - started) / calls * 1e9
    assert(held == calls)
    s:delete()
    return nanoseconds
end

local function start_etcd(i)
    local peers = 'e1=http://127.0.0.1:23811,e2=http://127.0.0.1:23812,e3=http://127.0.0.1:23813'
    return assert(popen.shell((([[exec etcd --name eN --data-dir %s/eN --initial-cluster %s
        --listen-peer-urls http://127.0.0.1:2381N
        --initial-advertise-peer-urls http://127.0.0.1:2381N
        --listen-client-urls http://127.0.0.1:2379N --advertise-client-urls http://127.0.0.1:2379N
        --election-timeout %d 2>/dev/null]]):gsub('N', i):gsub('\n', ' '))
        :format(root, peers, LEASE * 1000)))
end

local function ask_etcd(i, verb, body)
    local url = ('http://127.0.0.1:2379%d/v3/maintenance/%s'):format(i, verb)
    local ok, reply = pcall(http.post, url, body or '{}', {timeout = 5, no_proxy = '*'})
    return ok and reply.status == 200 and json.decode(reply.body) or nil
end

-- Polls until one of these members says that it leads.
local function etcd_leader(members)
    local deadline = now() + 20
    while now() < deadline do
        for i in pairs(members) do
            local status = ask_etcd(i, 'status')
            if status and status.leader == status.header.member_id then return i end
        end
        fiber.sleep(0.001)
    end
    error('etcd has no leader')
end

local function etcd()
    local members, crashed, moved = {start_etcd(1), start_etcd(2), start_etcd(3)}, {}, {}
    for i = 1, KILLS do
        local leader = etcd_leader(members)
        local target = leader % 3 + 1
        for j = 1, 3 do
            while not (ask_etcd(j, 'status') or {}).leader do fiber.sleep(0.05) end
        end
        fiber.sleep(0.3 + math.random() * 0.1)
        local body = json.encode({targetID = ask_etcd(target, 'status').header.member_id})
        local asked_at = now()
        fiber.create(ask_etcd, leader, 'transfer-leadership', body)
        etcd_leader({[target] = true})
        moved[i] = now() - asked_at
        fiber.sleep(0.1 + math.random() * 0.1)
        local killed_at = kill(members[target])
        members[target] = nil
        etcd_leader(members)
        crashed[i], members[target] = now() - killed_at, start_etcd(target)
    end
    for _, process in pairs(members) do kill(process) end
    return crashed, moved
end

local etcd_crashes, etcd_transfers = etcd()
local save_times = saves()
local handover_target = 10 + 2 * milliseconds(save_times, 0.99)
row('Election', 'swimring', 'etcd', 'ratio', 'target')
report('Crash', crashes(), etcd_crashes, LEASE * 1200)
report('resign', handovers('resign', HANDOVERS), etcd_transfers, handover_target)
report('quit', handovers('quit', KILLS), nil, handover_target)
report('One save', save_times)
row('is_leader() from Lua, ns', figure(lease_checks()), '-', '-', figure(100))
fio.rmtree(root)
os.exit(0)
