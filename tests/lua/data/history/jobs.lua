-- The loops of one worker process, and the errors that they meet.
local clock, fiber = require('clock'), require('fiber')

local jobs = {is_stopping = false}
local running = 0
local recorder

-- The errors that faults explain.
local EXPECTED = {TimedOut = true, Unconfirmed = true, Conflict = true}

---@param to Recorder
function jobs.record_to(to) recorder = to end

---Records a problem, which fails the test even if this process is killed next.
function jobs.report(problem) recorder:add('problem', {text = tostring(problem)}) end

---Records the end of a call: its error if there is one, or else `results`.
---@return boolean succeeded
function jobs.finish(id, err, results)
    if err then
        if not EXPECTED[err.type] then jobs.report(err.type .. ': ' .. err.message) end
        results = {error = err.type, found = tonumber(err.message:match('version is (%d+)'))}
    end
    results.returned = clock.monotonic()
    recorder:update(id, results)
    return not err
end

---Some calls get too little time even without a fault, and some outlast an election.
function jobs.some_timeout()
    local roll = math.random(10)
    return math.random() * (roll == 1 and 0.002 or roll <= 5 and 0.4 or 2)
end

---Runs `step` until `stop`, with pauses of up to so many seconds.
function jobs.repeatedly(pause, step)
    running = running + 1
    fiber.new(function()
        while not jobs.is_stopping do
            local ok, err = pcall(step)
            if not ok then jobs.report(err) end
            fiber.sleep(math.random() * pause)
        end
        running = running - 1
    end)
end

---@return boolean have_stopped
function jobs.stop()
    jobs.is_stopping = true
    return running == 0
end

return jobs
