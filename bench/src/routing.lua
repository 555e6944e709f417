-- Times `p:owner` at 1,000 members, and a routed call beside a direct one.
local clock, fiber, swimring = require('clock'), require('fiber'), require('swimring')

local MEMBERS, AT_ONCE, KEYS, CALLS, ROUNDS = 1000, 37, 100000, 200, 101

-- Its timers are so slow that it buries nobody.
local function start(n, seed, points)
    local s = assert(swimring.new({
        uuid = ('00000000-0000-4000-8000-%012x'):format(n), uri = 10000 + n, seeds = 10000 + seed,
        heartbeat_rate = 3600, ack_timeout = 3600,
    }))
    return s, assert(s:router({points = points}))
end

local function time(work)
    local since = clock.monotonic()
    work()
    return clock.monotonic() - since
end

local function median(measure)
    local figures = {}
    for round = 1, ROUNDS do figures[round] = measure() end
    table.sort(figures)
    return figures[(ROUNDS + 1) / 2]
end

local keys = {}
for i = 1, KEYS do keys[i] = ('%016d'):format(i) end

local server, share = start(2048, 2048)
local client, router = start(2049, 2048, 0)
local function echo(_, data) return data end
server:on_call(echo)
share:on_call(echo)
local to, data = server:self():uuid(), ('x'):rep(32)
local ratio = median(function()
    return time(function() for i = 1, CALLS do assert(router:call(keys[i], data)) end end) /
        time(function() for _ = 1, CALLS do assert(client:call(to, data)) end end)
end)
print(('tarantool  routed call,   32 B    %6.2f times a direct one'):format(ratio))

-- The others stay only until the first has their points, and go without a goodbye.
local _, p = start(0, 0)
for n = 1, MEMBERS - 1, AT_ONCE do
    local others = {}
    for i = 1, AT_ONCE do others[i] = start(n + i - 1, 0) end
    while #p:owners('', MEMBERS) < n + AT_ONCE do fiber.sleep(0.001) end
    for _, s in ipairs(others) do s:delete() end
end
local seconds = median(function()
    fiber.yield()
    return time(function() for i = 1, KEYS do assert(p:owner(keys[i])) end end)
end)
print(('tarantool  owner                  %6.1f ns'):format(seconds / KEYS * 1e9))
os.exit(0)
