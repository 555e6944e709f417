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

-- The median seconds of each rival. They take turns.
local function compare(rivals)
    local times, medians = {}, {}
    for i in ipairs(rivals) do times[i] = {} end
    for round = 1, ROUNDS do
        for i, work in ipairs(rivals) do
            fiber.yield()
            local since = clock.monotonic()
            work()
            times[i][round] = clock.monotonic() - since
        end
    end
    for i in ipairs(rivals) do
        table.sort(times[i])
        medians[i] = times[i][(ROUNDS + 1) / 2]
    end
    return unpack(medians)
end

local keys = {}
for i = 1, KEYS do keys[i] = ('%016d'):format(i) end

local server, share = start(2048, 2048)
local client, router = start(2049, 2048, 0)
local function echo(_, data) return data end
server:on_call(echo)
share:on_call(echo)
local to, data = server:self():uuid(), ('x'):rep(32)
local routed, direct = compare({
    function() for i = 1, CALLS do assert(router:call(keys[i], data)) end end,
    function() for _ = 1, CALLS do assert(client:call(to, data)) end end,
})
print(('Lua: a routed call of 32 B beside a direct one, us\t%.2f\t%.2f\ta ratio of 0.91')
    :format(routed / CALLS * 1e6, direct / CALLS * 1e6))

-- The others stay only until the first has their points, and go without a goodbye.
local _, p = start(0, 0)
for n = 1, MEMBERS - 1, AT_ONCE do
    local others = {}
    for i = 1, AT_ONCE do others[i] = start(n + i - 1, 0) end
    while #p:owners('', MEMBERS) < n + AT_ONCE do fiber.sleep(0.001) end
    for _, s in ipairs(others) do s:delete() end
end
local seconds = compare({function() for i = 1, KEYS do assert(p:owner(keys[i])) end end})
print(('Lua: owner, ns\t%.1f\t-\t100'):format(seconds / KEYS * 1e9))
os.exit(0)
