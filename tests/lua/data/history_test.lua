-- Three voters, a member that does not vote and a client use two channels and a map, while they are
-- killed, paused, cut off and restarted, and while the disks are slow. A sixth process is spared,
-- so its subscriptions, watches and ephemeral key must last throughout.
-- DATA_SECONDS makes the run last; by default each fault happens once. HISTORY_DIR names a new
-- directory in which the histories and the voters' files stay afterwards.
local fio, json = require('fio'), require('json')
local check_channel = require('data.history.channel_checker')
local check_map, records = require('data.history.map_checker'), require('data.history.records')
local Faults, Process = require('support.faults'), require('support.process')
local t = require('support.test')

local LEASE = 0.4
local CLIENT, SPARED = Faults.SIZE, Faults.SIZE + 1
-- One channel keeps every message, and the other those of about a third of a second.
local KEEP = {whole = 128 * 2 ^ 20, trimmed = 8 * 2 ^ 10}

local function tell(process, method, ...)
    return process:call(function(name, ...) return require('data.history.worker')[name](...) end,
                        method, ...)
end

local function make_dir()
    local dir = os.getenv('HISTORY_DIR')
    if dir then return assert(fio.mkdir(dir)) and fio.abspath(dir) end
    dir = fio.tempdir()
    t.defer(function() fio.rmtree(dir) end)
    return dir
end

local function await_service(processes)
    local before = {}
    for i, process in ipairs(processes) do before[i] = tell(process, 'progress').counts end
    for i, process in ipairs(processes) do
        for name, count in pairs(before[i]) do
            t.wait(('worker %d has more %s'):format(i, name), function()
                return tell(process, 'progress').counts[name] > count + 3
            end)
        end
    end
end

local function await_session_keys(processes)
    t.wait('the ephemeral keys are those of the live sessions', function()
        local keys = {}
        for _, process in ipairs(processes) do
            keys[#keys + 1] = tell(process, 'progress').session_key
        end
        table.sort(keys)
        local listed = tell(processes[SPARED], 'list_session_keys')
        return #keys == #processes and table.concat(keys, ' ') == table.concat(listed, ' ')
    end)
end

-- Ends the writes, and waits until every subscription and watch has read them all.
local function drain(processes)
    local last
    for _, process in ipairs(processes) do tell(process, 'stop') end
    for i, process in ipairs(processes) do
        t.wait(('worker %d stops'):format(i), function() return tell(process, 'stop') end)
    end
    for _, process in ipairs(processes) do last = tell(process, 'flush') end
    tell(processes[SPARED], 'write_last_key')
    for i, process in ipairs(processes) do
        tell(process, 'read_all')
        t.wait(('worker %d has read all'):format(i), function()
            return tell(process, 'has_read', last)
        end)
    end
end

-- Runs the workers through the faults, and checks that those happened. Returns their number.
local function record_history(dir, seconds)
    local runs, faults, spared, kept_key = 0, nil, Process.start(), nil
    local function start_work(process, i)
        runs = runs + 1
        tell(process, 'start', {
            index = i, run = i .. '-' .. runs, is_client = i == CLIENT, dir = dir, keep = KEEP,
            lease = LEASE, session_ttl = i == SPARED and 20 or 2 * LEASE,
        })
    end
    local function processes()
        local all = {unpack(faults.workers)}
        all[SPARED] = spared
        return all
    end
    local function await_progress()
        await_service(processes())
        await_session_keys(processes())
        local key = tell(spared, 'progress').session_key
        kept_key = kept_key or key
        t.eq(key, kept_key, 'the ephemeral key of a healthy member')
    end
    local function leader()
        return t.wait('there is a leader', function() return tell(spared, 'leader') end)
    end
    faults = Faults.new({
        dir = dir, lease = LEASE, start_work = start_work, await_progress = await_progress,
        target = function(round) return round % 2 == 1 and leader().index or nil end,
    })
    faults:start_all()
    start_work(spared, SPARED)
    await_progress()
    tell(spared, 'start_stalled_watch')
    local first_term = leader().term
    local rounds, injected = faults:run(seconds)
    for kind, count in pairs(faults.effects) do assert(count > 0, 'no effect of: ' .. kind) end
    assert(leader().term > first_term + rounds, 'the leader was seldom replaced')
    drain(processes())
    faults:kill_all()
    spared:close()
    return injected
end

local function of_channel(list, name)
    local found = {}
    for _, record in ipairs(list) do
        if record.channel == name then table.insert(found, record) end
    end
    return found
end

local function count_outcomes(calls)
    local counts = {ok = 0, Unconfirmed = 0, TimedOut = 0, Conflict = 0, killed = 0}
    for _, call in ipairs(calls) do
        local outcome = call.error or call.returned and 'ok' or 'killed'
        counts[outcome] = counts[outcome] + 1
    end
    return counts
end

local function check_history(dir)
    local history, counts = records.read(dir), {}
    if history.problem[1] then records.fail('a worker met a problem', history.problem[1]) end
    for name, keep in pairs(KEEP) do
        counts[name] = check_channel({
            keep = keep, publishes = of_channel(history.publish, name),
            checkpoints = of_channel(history.checkpoint, name),
            subscriptions = of_channel(history.subscription, name),
        })
    end
    counts.map = check_map({calls = history.call, lists = history.list, watches = history.watch})
    counts.publishes, counts.calls = count_outcomes(history.publish), count_outcomes(history.call)
    return counts
end

t.case('channels and the map keep their promises through every fault', function()
    math.randomseed(os.time())
    local dir = make_dir()
    local faults = record_history(dir, tonumber(os.getenv('DATA_SECONDS')) or 0)
    local counts = check_history(dir)
    print(('# %d faults: %s'):format(faults, json.encode(counts)))
    for what, count in pairs({
        ['acknowledged messages'] = counts.publishes.ok / faults,
        ['messages that may have been applied'] = counts.publishes.Unconfirmed,
        ['messages that were not applied'] = counts.publishes.TimedOut,
        ['gaps'] = counts.trimmed.gap,
        ['checkpoints'] = counts.trimmed.checkpoint,
        ['puts'] = counts.map.puts / faults,
        ['conflicts'] = counts.calls.Conflict,
        ['writes that may have been applied'] = counts.calls.Unconfirmed,
        ['puts that the stalled watch skipped'] = counts.map.skipped,
    }) do
        assert(count >= 1, 'the history has too few ' .. what)
    end
end)

t.run()
