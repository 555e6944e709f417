-- Clients write to every instance of a set, through one fault after another. No confirmed insert
-- may be lost, and no instance may take a write, even an asynchronous one, while it lacks one that
-- another has confirmed.
--
-- Each fault happens once. With FAILOVER_SECONDS they then go on at random for that long, often two
-- at a time. SEED repeats their order, and KEEP_LOGS names a directory for the instances' files.
-- With WITNESS=1 the set has two instances, and an agent is the third voter.
local clock, fiber = require('clock'), require('fiber')
local Sets, t = require('support.replica_sets'), require('support.test')

local SECONDS = tonumber(os.getenv('FAILOVER_SECONDS') or 0)
local SEED = tonumber(os.getenv('SEED') or os.time())
local NAMES = os.getenv('WITNESS') and {'a', 'b'} or {'a', 'b', 'c'}
local VOTERS = {'a', 'b', NAMES[3] or 'witness'}
local SECOND_MASTER = 'a second master'

-- An insert that yields has reached the log, whether or not it is ever confirmed.
local WRITE = ([[
    local id, confirmed = ...
    local space = box.space.synchronous
    if confirmed == 0 or space:get(confirmed) then return space:insert({id}) ~= nil end
    for _, it in ipairs({box.space.asynchronous, space}) do
        local is_refused = false
        require('fiber').create(function() is_refused = not pcall(it.insert, it, {id}) end)
        if not is_refused then
            require('log').error('%s takes %%d into %%s without %%d', id, it.name, confirmed)
        end
    end
]]):format(SECOND_MASTER)

local function block(seconds)
    return ("os.execute('sleep %f')"):format(seconds)
end

local function any(list) return list[math.random(#list)] end

local function other_than(name)
    local other = any(NAMES)
    return other ~= name and other or other_than(name)
end

local function restart(sets, name, first)
    if not sets:is_running(name) then sets:start(name, first) end
end

-- Each takes its victim and its length, and returns a function that ends it.
local FAULTS = {
    {'kill', function(sets, name)
        sets:stop(name)
        return function() restart(sets, name) end
    end},
    {'pause', function(sets, name)
        sets:signal(name, 'SIGSTOP')
        return function() if sets:is_running(name) then sets:signal(name, 'SIGCONT') end end
    end},
    {'one-way partition', function(sets, name)
        if math.random(2) == 1 then return sets:drop(name, sets:others(name)) end
        local others = sets:others(name)
        local first, second = sets:drop(others[1], {name}), sets:drop(others[2], {name})
        return function() first() second() end
    end},
    {'lagging replica, then a kill', function(sets, name)
        local heal = sets:drop(other_than(name), {name}, 'meta l4proto tcp')
        fiber.sleep(0.3)
        sets:stop(name)
        return function() heal() restart(sets, name) end
    end},
    {'slow recovery', function(sets, name, length)
        sets:stop(name)
        sets:start(name, ('box.ctl.on_schema_init(function() %s end)'):format(block(length)))
        return function() end
    end},
    {'full restart', function(sets)
        for _, name in ipairs(VOTERS) do
            if sets:is_running(name) then sets:signal(name, 'SIGKILL') end
        end
        for _, name in ipairs(VOTERS) do sets:stop(name) end
        local late = any(VOTERS)
        for _, name in ipairs(sets:others(late)) do sets:start(name) end
        return function() restart(sets, late) end
    end},
    {'SIGTERM', function(sets, name)
        sets:signal(name, 'SIGCONT')
        sets:signal(name, 'SIGTERM')
        -- Tarantool 3 may not exit while it is still booting.
        for _ = 1, 400 do
            if sets:is_running(name) then fiber.sleep(0.01) end
        end
        sets:stop(name)
        sets:start(name)
        return function() end
    end},
}
local SHORT_FORM = #FAULTS
for _, fault in ipairs({
    {'partition', function(sets, name) return sets:isolate(name) end},
    {'loss of UDP', function(sets, name)
        return sets:drop(name, sets:others(name), 'meta l4proto udp')
    end},
    {'blocked thread', function(sets, name, length)
        sets:try(name, block(length + 1), {}, 0.01)
        return function() end
    end},
    {'switch', function(sets, name)
        sets:try(name, "require('swimring.failover').switch(...)", {other_than(name)})
        return function() end
    end},
    {'reload', function(sets, name)
        sets:try(name, "require('config'):reload()")
        return function() end
    end},
}) do table.insert(FAULTS, fault) end

local function start_writers(sets)
    local history = {confirmed = {}, last = 0, master = NAMES[1], changes = 0, next_id = 0}
    local function write(name)
        while not history.is_over do
            history.next_id = history.next_id + 1
            local id = history.next_id
            -- The timeout is short, so that requests queue up at an instance that is paused.
            if not history.is_quiet and sets:try(name, WRITE, {id, history.last}, 0.1) then
                table.insert(history.confirmed, id)
                history.changes = history.changes + (history.master == name and 0 or 1)
                history.last, history.master = id, name
            end
            fiber.sleep(history.master == name and 0.002 or 0.03)
        end
    end
    for _, name in ipairs(NAMES) do
        for _ = 1, 2 do fiber.create(write, name) end
    end
    t.defer(function() history.is_over = true end)
    return history
end

local function rebuild(sets, history, name)
    -- Tarantool 2.6.0 cannot join while synchronous writes go on.
    history.is_quiet = not t.IS_TARANTOOL_3
    fiber.sleep(0.1)
    sets:rebuild(name)
    sets:wait(name .. ' has joined again', function()
        restart(sets, name)
        local status = sets:status(name, 'set')
        return status and status[name].state ~= 'diverged'
    end)
    history.is_quiet = false
end

-- Does an operator's part until the set confirms writes again, and if asked, until it is whole.
local function recover(sets, history, tally, is_whole)
    local count = #history.confirmed
    sets:wait('the set recovers', function()
        for _, name in ipairs(NAMES) do
            if not sets:is_running(name) then
                tally.exits = tally.exits + 1
                sets:start(name)
            end
        end
        local status = sets:status(history.master, 'set') or sets:status(any(NAMES), 'set')
        if not (status and status.master) then return false end
        local is_done = #history.confirmed > count
        for _, name in ipairs(NAMES) do
            local row = status[name]
            -- The queue of Tarantool 2.6.0 can keep a finished transaction, and then stops
            -- replication.
            local is_stuck = not t.IS_TARANTOOL_3 and (row.reason or ''):find('has stopped repl')
            if row.behind and (row.state == 'diverged' or is_stuck) then
                tally.rebuilds = tally.rebuilds + 1
                return rebuild(sets, history, name)
            end
            if is_whole and name ~= status.master and row.state ~= 'replica' then
                is_done = false
            end
        end
        return is_done
    end)
end

t.case('no confirmed insert is lost, and there are never two masters', function()
    math.randomseed(SEED)
    local sets = Sets.new({
        sets = {set = NAMES}, voters = VOTERS, node = {stall_limit = 1}, timeout = 0.4,
    })
    t.defer(function() sets:close() end)
    local history = start_writers(sets:boot())
    local tally = {faults = 0, rebuilds = 0, exits = 0}
    local deadline = clock.monotonic() + SECONDS

    local function inject(fault, name, length)
        tally.faults = tally.faults + 1
        io.stderr:write(('%s seed %d: %s of %s for %.1f s\n'):format(
            os.date('%T'), SEED, fault[1], name, length))
        restart(sets, name)
        return fault[2](sets, name, length)
    end
    recover(sets, history, tally, true)
    for i = 1, SECONDS > 0 and #FAULTS or SHORT_FORM do
        local master = history.master
        local heal = inject(FAULTS[i], master, 1.5)
        for _ = 1, 200 do
            if history.master == master then fiber.sleep(0.01) end
        end
        heal()
        recover(sets, history, tally, true)
    end
    while clock.monotonic() < deadline do
        local length = math.random(8) == 1 and 7 or math.random() * 3
        local victim = math.random(4) > 1 and history.master or any(NAMES)
        local heal = inject(any(FAULTS), victim, length)
        fiber.sleep(length)
        if math.random(3) == 1 then
            local heal_second = inject(any(FAULTS), any(NAMES), 1)
            fiber.sleep(math.random() * 2)
            heal_second()
        end
        heal()
        recover(sets, history, tally, math.random(2) == 1)
    end
    recover(sets, history, tally, true)
    history.is_over = true

    sets:wait_replicated('set', sets:wait_whole('set'))
    for _, name in ipairs(NAMES) do
        t.eq(sets:log(name):match(SECOND_MASTER .. '[^\n]*'), nil, 'in the log of ' .. name)
        t.eq(sets:eval(name, [[
            local lost = {}
            for _, id in ipairs(...) do
                if not box.space.synchronous:get(id) then table.insert(lost, id) end
            end
            return lost
        ]], history.confirmed), {}, 'the confirmed inserts that are not on ' .. name)
    end
    assert(history.changes >= 4, 'the faults hardly moved the master')
    t.eq(tally.exits, 0, 'instances that ended by themselves')
    if SECONDS == 0 then return t.IS_TARANTOOL_3 and t.eq(tally.rebuilds, 0, 'rebuilds') end
    print(('note - seed %d: %d faults, %d changes of master, %d confirmed inserts, %d rebuilds')
        :format(SEED, tally.faults, history.changes, #history.confirmed, tally.rebuilds))
end)

t.run()
