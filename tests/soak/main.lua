-- The soak: six members stay for the whole run, while four others come and go around them.
local clock, fiber = require('clock'), require('fiber')
local Process, usage = require('support.process'), require('soak.usage')
local nodes, t = require('support.nodes'), require('support.test')

local SECONDS, SAMPLES, CHURN_PERIOD = tonumber(arg[1]) * 60, 60, 3
local STAYERS = {'swimring', 'swimring', 'swimring', 'swimring', 'swim', 'swim'}
local VOTERS, VISITORS = 3, 4
local WORK = {'calls', 'routed', 'locks', 'tickets', 'publishes', 'messages', 'checkpoints',
              'writes', 'changes', 'readers'}
-- This many writes fill the 4 MiB of changes that the voters keep for watches, and every smaller
-- buffer.
local FILLING_WRITES, WRITES_AT_ONCE = 3200, 100

-- Visitors reuse their UUIDs and addresses, as restarted servers do. Each new one would rightly
-- cost a tombstone or a session, up to limits that the run is too short to reach.
local IDENTITIES = 24

local stayers, visitors, absent = {}, {}, {}
local events = {quits = 0, crashes = 0, pauses = 0, resignations = 0}

local function tell(member, method, ...)
    return member.process:call(function(name, ...) return require('soak.member')[name](...) end,
                               method, ...)
end

local function uuids_of(members, count)
    local uuids = {}
    for i = 1, count or #members do uuids[i] = members[i].uuid end
    return uuids
end

local function start(member)
    member.process = Process.start()
    tell(member, 'start', member.module, {
        uri = member.uri, uuid = member.uuid,
        seed = stayers[1].uri, voters = uuids_of(stayers, VOTERS),
    })
    return member
end

local function end_visit(visitor)
    tell(visitor, 'progress')
    local way = math.random(2) == 1 and 'quits' or 'crashes'
    if way == 'quits' then tell(visitor, 'quit') end
    visitor.process:close()
    table.insert(absent, visitor)
    events[way] = events[way] + 1
end

local function replace_visitor()
    if #visitors == VISITORS then end_visit(table.remove(visitors, math.random(VISITORS))) end
    local visitor = table.remove(absent, 1)
    visitor.module = math.random(3) == 1 and 'swim' or 'swimring'
    table.insert(visitors, start(visitor))
end

-- Longer than a lease, and sometimes long enough to be declared dead.
local function pause(member)
    member.process:signal('SIGSTOP')
    fiber.sleep(1 + 5 * math.random())
    member.process:signal('SIGCONT')
    events.pauses = events.pauses + 1
end

local function disturb()
    local roll = math.random(20)
    if roll > 2 then return replace_visitor() end
    if roll == 1 then return pause(stayers[math.random(#stayers)]) end
    for i = 1, VOTERS do
        if tell(stayers[i], 'resign') then
            events.resignations = events.resignations + 1
            return
        end
    end
end

local function measure(member)
    table.insert(member.samples, usage.measure(member.process))
    member.done = tell(member, 'progress')
end

-- A member that has stopped working would be flat too.
local function expect_progress(member)
    for _, name in ipairs(member.module == 'swimring' and WORK or {}) do
        assert(member.done[name] > (member.done_before[name] or 0),
               ('%s got no %s done in a quarter of the run'):format(member.name, name))
    end
    member.done_before = member.done
end

local function print_row(first, cells)
    io.write(('%-12s'):format(first), ('%18s'):rep(#cells):format(unpack(cells)), '\n')
    io.flush()
end

local function native_stayers()
    local members = {}
    for _, member in ipairs(stayers) do
        if member.module == 'swimring' then table.insert(members, member) end
    end
    return members
end

-- Fills what is meant to be kept, so that even a short run starts at its full size.
local function warm_up()
    local members = native_stayers()
    for _ = 1, IDENTITIES do
        replace_visitor()
        fiber.sleep(0.3)
    end
    for i = 1, FILLING_WRITES / WRITES_AT_ONCE do
        tell(members[i % #members + 1], 'fill', WRITES_AT_ONCE)
    end
end

local function soak()
    local began, next_disturbance = clock.monotonic(), 0
    for sample = 1, SAMPLES do
        while clock.monotonic() < began + SECONDS * sample / SAMPLES do
            if clock.monotonic() >= next_disturbance then
                next_disturbance = clock.monotonic() + CHURN_PERIOD
                disturb()
            end
            fiber.sleep(0.1)
        end
        for _, member in ipairs(stayers) do
            measure(member)
            if sample % (SAMPLES / 4) == 0 then expect_progress(member) end
        end
        print_row(('%d s'):format(clock.monotonic() - began), stayers[1].samples[sample])
    end
end

local function print_totals()
    for _, member in ipairs(stayers) do
        for name, count in pairs(member.done) do events[name] = (events[name] or 0) + count end
    end
    print(require('json').encode(events))
end

t.case('members that stay do not grow', function()
    math.randomseed(os.time())
    for i = 1, IDENTITIES do absent[i] = {uri = nodes.uri(), uuid = nodes.uuid()} end
    for i, module in ipairs(STAYERS) do
        stayers[i] = {name = module .. ' ' .. i, module = module, uri = nodes.uri(),
                      uuid = nodes.uuid(), samples = {}, done_before = {}}
    end
    local headings, faults = {}, {}
    for i, figure in ipairs(usage.FIGURES) do headings[i] = figure.name end
    for _, member in ipairs(stayers) do start(member) end

    warm_up()
    print_row(stayers[1].name, headings)
    soak()
    print()
    print_row('medians', headings)
    for _, member in ipairs(stayers) do
        local cells, grown = usage.judge(member.samples)
        print_row(member.name, cells)
        for _, name in ipairs(grown) do table.insert(faults, member.name .. ' grew in ' .. name) end
    end
    print_totals()
    assert(#faults == 0, table.concat(faults, '; '))
    for i = 1, VOTERS do assert(usage.file_kib(stayers[i].process) > 0, 'a voter has no file') end
    for _, member in ipairs(native_stayers()) do
        tell(member, 'resume_reading')
        t.wait(member.name .. ' catches up with what it had stopped reading', function()
            return tell(member, 'has_caught_up')
        end)
        tell(member, 'progress')
    end
    for _, member in ipairs(stayers) do
        t.wait(member.name .. ' sees all that stayed alive', function()
            return tell(member, 'count_alive', uuids_of(stayers)) == #stayers
        end)
        if member.module == 'swim' then t.eq(member.process:log(), '', 'a stock log') end
    end
end)

t.run()
