-- Runs the handlers of calls as if each had a fiber of its own.
--
-- A new fiber costs more than the rest of a small call. So a fiber that has finished one job goes
-- on to the next that waits, unless the job left anything behind in it. While jobs wait, one more
-- fiber is always about to start, so a job that yields holds up no other.
local host = require('swimring.host')

local workers = {}

-- Each job takes this many slots: its function and the arguments.
local SLOTS = 6
local jobs, first, free = {}, 1, 1
local has_standby = false

local work

local function call_standby()
    host.spawn('swimring call', work)
    has_standby = true
end

local function run_next()
    local at = first
    local fn, a, b = jobs[at], jobs[at + 1], jobs[at + 2]
    local c, d, e = jobs[at + 3], jobs[at + 4], jobs[at + 5]
    jobs[at], jobs[at + 1], jobs[at + 2] = nil, nil, nil
    jobs[at + 3], jobs[at + 4], jobs[at + 5] = nil, nil, nil
    first = at + SLOTS
    if first == free then
        first, free = 1, 1
    elseif not has_standby then
        call_standby()
    end
    fn(a, b, c, d, e)
end

function work()
    has_standby = false
    local is_reusable = first + SLOTS < free and host.watch_task()
    while first < free do
        run_next()
        if not (is_reusable and is_reusable()) then return end
    end
end

---Runs `fn` with these arguments in another fiber, or in the next poll.
function workers.run(fn, a, b, c, d, e)
    if not has_standby then call_standby() end
    local at = free
    jobs[at], jobs[at + 1], jobs[at + 2] = fn, a, b
    jobs[at + 3], jobs[at + 4], jobs[at + 5] = c, d, e
    free = at + SLOTS
end

return workers
