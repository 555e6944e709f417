-- A task that runs the user's callbacks in order, and that exists only while it has work.
--
-- Under Tarantool the fiber lingers, so a steady stream costs no new fiber for each item, while an
-- idle owner can still be collected. All state is the owner's, so a cancelled fiber is replaced.
local host = require('swimring.host')

local LINGER = 0.1
-- Other fibers get their turn after this many steps, even if no callback yields.
local STEPS_AT_ONCE = 512

---@class swimring.Worker
local Worker = {}
Worker.__index = Worker

---@param name string of the fiber
---@param step fun(owner: any): boolean runs one callback; false if there was none
---@return swimring.Worker
function Worker.new(name, step, owner)
    return setmetatable({name = name, step = step, owner = owner, signal = host.signal()}, Worker)
end

-- Returns whether there may be more to do.
local function run_steps(self)
    local step, owner = self.step, self.owner
    for _ = 1, STEPS_AT_ONCE do
        if not step(owner) then return false end
    end
    return true
end

local function work(self)
    local has_fibers = host.cancel ~= nil
    repeat
        self.is_woken = false
        if run_steps(self) then
            self.is_woken = true
            if has_fibers then host.poll(0) end
        elseif has_fibers and not self.is_woken then
            self.signal:wait(LINGER)
        end
    until not self.is_woken
end

local function run(self)
    local ok, err = pcall(work, self)
    self.is_running = false
    if ok then return end
    if not host.is_cancelled() then return host.report(self.name, err) end
    -- Tarantool 3 starts no fiber while it shuts down.
    pcall(self.wake, self)
end

---Has it take steps until one finds nothing. It does not yield.
function Worker:wake()
    self.is_woken = true
    if self.is_running then return self.signal:broadcast() end
    host.start(self.name, run, self)
    self.is_running = true
end

---Calls the user's `fn(...)` from a step, and logs its error.
---@param what string names it in the log
function Worker.call(what, fn, ...)
    local ok, err = host.call(fn, ...)
    if ok then return end
    host.report(what, err)
    -- Each later callback would fail at its first yield, so a new fiber takes over.
    if host.is_cancelled() then error(err, 0) end
end

return Worker
