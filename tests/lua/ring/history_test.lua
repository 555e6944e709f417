-- Five processes take locks and tickets while they are killed, paused, cut off and restarted, and
-- while their disks are slow. A sixth, which is spared, must keep one lock throughout.
-- RING_SECONDS makes the run last; by default each fault happens once.
local fio = require('fio')
local Faults, history = require('support.faults'), require('ring.history')
local Process, t = require('support.process'), require('support.test')

local LEASE = 0.4

local function uuid(i) return ('00000000-0000-4000-8000-%012d'):format(i) end

local function work(i, uuids, dir, lease)
    local now, fibers = require('clock').monotonic, require('fiber')
    local file = assert(io.open(dir .. '/history', 'a'))
    file:setvbuf('line')
    local function write(format, ...) file:write(format:format(...) .. '\n') end

    local s = assert(require('swimring').new({
        uuid = uuids[i], uri = ('127.0.0.%d:3301'):format(i), heartbeat_rate = 0.1, ack_timeout = 1,
        seeds = {'127.0.0.1:3301', '127.0.0.2:3301', '127.0.0.3:3301'},
    }))
    local e = assert(s:election({
        voters = {uuids[1], uuids[2], uuids[3]}, state_dir = dir .. '/' .. i, lease = lease,
        session_ttl = 2 * lease,
    }))
    local r = assert(e:ring('history'))
    local counts = {ticket = 0, grant = 0}
    package.loaded.worker = {s = s, e = e, r = r, counts = counts}

    r:on_jump(function(_, to) write('jump %d', to) end)
    -- A loaded machine makes leases run out too.
    local lost, checked = 0, now()
    local function note_losses()
        local count = s:stats().ring_leases_lost
        if count > lost then write('loss %.9f %.9f', checked, now()) end
        lost, checked = count, now()
    end
    math.randomseed(i)
    local function ticket()
        local count, called = math.random(3), now()
        local first = r:ticket(count, math.random() * lease)
        if not first then return end
        write('ticket %d %d %.9f %.9f', first, count, called, now())
        counts.ticket = counts.ticket + 1
    end
    local function lock()
        local called = now()
        local fence = r:lock(math.random() * lease)
        if not fence then return end
        local returned = now()
        write('grant %d %.9f %.9f %.9f', fence, called, returned, returned + r:held_for(fence))
        counts.grant = counts.grant + 1
        fibers.sleep(math.random() * 0.004)
        write('unlock %d %.9f', fence, now())
        r:unlock(fence)
    end
    for _, step in ipairs({ticket, ticket, lock, lock, note_losses}) do
        fibers.new(function()
            while true do
                step()
                fibers.sleep(math.random() * 0.02)
            end
        end)
    end
end

local function keep_a_lock()
    local s = assert(require('swimring').new({
        uuid = require('uuid').str(), uri = '127.0.0.9:3301',
        seeds = {'127.0.0.1:3301', '127.0.0.2:3301', '127.0.0.3:3301'},
    }))
    local e = assert(s:election({voters = 'learn', session_ttl = 10}))
    package.loaded.keeper = {s = s, e = e, grant = assert(e:lock('kept', 30))}
end

t.case('histories show no overlap, no repeated or falling number and no causeless gap', function()
    local dir, uuids, faults, keeper = fio.tempdir(), {}, nil, nil
    t.defer(function() fio.rmtree(dir) end)
    local log = assert(io.open(dir .. '/history', 'a'))
    log:setvbuf('line')
    for i = 1, Faults.SIZE do uuids[i] = uuid(i) end

    local function all_make_progress()
        local function counts() return package.loaded.worker.counts end
        for i, worker in ipairs(faults.workers) do
            local before = worker:call(counts)
            t.wait(('worker %d is served'):format(i), function()
                local after = worker:call(counts)
                return after.ticket > before.ticket + 5 and after.grant > before.grant + 5
            end)
        end
        if not keeper then return end
        assert(keeper:call(function() return package.loaded.keeper.grant:is_held() end),
               'a healthy holder lost its lock')
    end
    faults = Faults.new({
        dir = dir, lease = LEASE, await_progress = all_make_progress,
        start_work = function(process, i) process:call(work, i, uuids, dir, LEASE) end,
        -- The others may take a few more tickets before they pass the token to the dead one.
        on_kill = function(from, to) log:write(('kill %.9f %.9f\n'):format(from, to + 0.1)) end,
        on_loss = function(from, to) log:write(('loss %.9f %.9f\n'):format(from, to)) end,
    })
    faults:start_all()
    all_make_progress()
    keeper = Process.start()
    keeper:call(keep_a_lock)
    local rounds, injected = faults:run(tonumber(os.getenv('RING_SECONDS')) or 0)
    faults:kill_all()

    local entries = history.parse(io.lines(dir .. '/history'))
    local gaps = history.check(entries)
    assert(gaps >= rounds, 'each full restart must jump')
    print(('# %d faults, %d grants, %d ticket calls, %d gaps'):format(
        injected, #entries.grant, #entries.ticket, gaps))
end)

t.case('the checker notices each broken promise', function()
    local function check(text) return history.check(history.parse(text:gmatch('[^;]+'))) end
    t.raises('repeated', check, 'ticket 0 2 1 2;ticket 1 1 3 4')
    t.raises('fell', check, 'ticket 1 1 1 2;ticket 0 1 3 4')
    t.raises('overlap', check, 'grant 1 1 2 9;unlock 1 5;grant 2 3 4 9')
    t.raises('without a loss', check, 'ticket 0 1 1 2;ticket 9 1 3 4;loss 5 6')
    t.raises('not reported', check, 'ticket 0 1 1 2;ticket 9 1 3 4;loss 2 3')
    t.eq(check('ticket 0 1 1 2;ticket 9 1 3 4;loss 2 3;jump 9'), 1)
end)

t.run()
