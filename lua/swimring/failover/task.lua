-- Fibers that must outlast their errors, and waiting for what no event announces.
local fiber, host = require('fiber'), require('swimring.host')

local RETRY, POLL = 0.1, 0.001

local task = {}

---Calls `step` again and again until `is_over`. Each new error is logged once.
---@param name string
---@param is_over fun(): boolean
---@param step function must yield
function task.loop(name, is_over, step)
    host.start(name, function()
        local last
        while not is_over() do
            local ok, err = pcall(step)
            -- A code reloader cancels every fiber. At an exit Tarantool refuses to start another.
            if host.is_cancelled() then return pcall(task.loop, name, is_over, step) end
            local text = not ok and tostring(err) or nil
            if text and text ~= last and not is_over() then host.report(name, err) end
            last = text
            if text then pcall(fiber.sleep, RETRY) end
        end
    end)
end

---@param timeout number
---@param condition fun(): any
---@return boolean whether it came true in time
function task.wait(timeout, condition)
    local deadline = host.now() + timeout
    while not condition() do
        if host.now() >= deadline then return false end
        fiber.sleep(POLL)
    end
    return true
end

return task
