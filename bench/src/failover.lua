-- Times the gap in a client's confirmed inserts when the master changes. bench/failover runs it.
local clock, fiber = require('clock'), require('fiber')
local Sets = require('support.replica_sets')

local SAMPLES = assert(tonumber(arg[1]), 'expected the number of samples')
local NAMES = {'a', 'b', 'c'}
local HAS_RAFT = tonumber(_TARANTOOL:match('^%d+')) >= 3
local INSERT = 'box.space.synchronous:insert({...}) return true'

require('log').level(1)

-- A client for each instance. `gap` is the longest time without an insert since it was reset.
local function start_writers(sets)
    local writes, id = {gap = 0, last = clock.monotonic()}, 0
    for _, name in ipairs(NAMES) do
        fiber.create(function()
            while not writes.is_over do
                id = id + 1
                if sets:try(name, INSERT, {id}) then
                    local now = clock.monotonic()
                    writes.gap = math.max(writes.gap, now - writes.last)
                    writes.last, writes.master = now, name
                end
                fiber.sleep(0.002)
            end
        end)
    end
    return writes
end

local SWITCHES = {
    swimring = "assert(require('swimring.failover').switch(...))",
    -- It fails if it meets a write, but the term that it began elects somebody.
    raft = 'pcall(box.ctl.promote)',
}

-- Each returns a function that undoes it.
local EVENTS = {
    {'kill -9', function(sets, master)
        sets:stop(master)
        return function() sets:start(master) end
    end},
    {'Silent loss', function(sets, master)
        -- Its kernel then answers nothing, as after a power cut.
        local heal = sets:isolate(master)
        sets:stop(master)
        return function() heal() sets:start(master) end
    end},
    {'Switchover', function(sets, master, kind)
        local successor = sets:others(master)[math.random(2)]
        sets:eval(successor, SWITCHES[kind], successor)
        return function() end
    end},
}

-- An old master may have diverged, and is then rebuilt.
local function wait_whole(sets, writes, old)
    local rebuild_at = clock.monotonic() + 8
    sets:wait('all follow the master', function()
        if clock.monotonic() > rebuild_at then
            rebuild_at = math.huge
            sets:rebuild(old)
        end
        return sets:try(writes.master, [[
            for id, peer in pairs(box.info.replication) do
                local down = peer.downstream
                local lag = box.info.lsn - (down and down.vclock and down.vclock[box.info.id] or 0)
                if id ~= box.info.id and (not down or down.status ~= 'follow' or lag > 20) then
                    return
                end
            end
            return not box.info.ro
        ]])
    end)
    -- Long enough for every timer to be at a random point.
    fiber.sleep(2 + math.random())
end

local function measure(kind)
    local sets = Sets.new({sets = {set = NAMES}, voters = NAMES, is_raft = kind == 'raft'})
    for _, name in ipairs(NAMES) do sets:start(name) end
    sets:wait('all have joined', function()
        return sets:try('a', 'return box.space._cluster:len()') == 3
    end)
    sets:create_spaces(sets:wait('one is writable', function() return sets:writable('set') end))
    local writes, gaps = start_writers(sets), {}
    wait_whole(sets, writes, sets:wait('a write is confirmed', function() return writes.master end))
    for i, event in ipairs(EVENTS) do
        gaps[i] = {}
        repeat
            local old = writes.master
            writes.gap = 0
            local undo = event[2](sets, old, kind)
            local since = clock.monotonic()
            sets:wait('writes go on', function() return writes.last > since + 0.1 end)
            if writes.master ~= old then table.insert(gaps[i], writes.gap * 1000) end
            undo()
            wait_whole(sets, writes, old)
        until #gaps[i] == SAMPLES
        table.sort(gaps[i])
    end
    writes.is_over = true
    sets:close()
    return gaps
end

local function row(...) print(('%-28s %9s %9s %6s  %s'):format(...)) end

local TARGETS = {'a ratio of 2', 'a ratio of 1', '100 ms'}
local ours, theirs = measure('swimring'), HAS_RAFT and measure('raft')
row('Writes stop for, ms', 'swimring', 'Raft', 'ratio', 'target')
for i, event in ipairs(EVENTS) do
    local median, longest = {'median', math.ceil(SAMPLES / 2), TARGETS[i]}, {'longest', SAMPLES, ''}
    for _, place in ipairs({median, longest}) do
        local own, peer = ours[i][place[2]], theirs and theirs[i][place[2]]
        row(('%s, %s of %d'):format(event[1], place[1], SAMPLES), ('%.0f'):format(own),
            peer and ('%.0f'):format(peer) or '-',
            peer and ('%.1f'):format(peer / own) or '-', place[3])
    end
end
os.exit(0)
