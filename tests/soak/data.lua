-- What a member of the soak does with a channel and a map.
local fiber = require('fiber')

local TIMEOUT, KEEP, KEYS = 5, 64 * 1024, 20

---@class SoakData
---@field read table<string, integer> how many messages and changes have come
local Data = {}
Data.__index = Data

-- The sizes are the same from the start, so that what is kept by bytes takes the same memory.
local function some_value() return ('v'):rep(math.random(4000)) end

---@param election swimring.Election
---@param uuid string this member's
---@param report fun(fault: any)
---@return SoakData
function Data.new(election, uuid, report)
    local self = setmetatable({
        channel = assert(election:channel('soak', {keep = KEEP})),
        map = assert(election:map('soak')), own_key = 'members/' .. uuid, report = report,
        read = {messages = 0, changes = 0},
    }, Data)
    self.subscription = self:subscribe(function() self.read.messages = self.read.messages + 1 end)
    self.watch = self:start_watch(function() self.read.changes = self.read.changes + 1 end)
    -- These two stop reading at their first item.
    self.is_stalled, self.resumed = true, fiber.cond()
    local function stall() while self.is_stalled do self.resumed:wait() end end
    self.stalled_subscription = self:subscribe(stall)
    self.stalled_watch = self:start_watch(function(key)
        stall()
        self.has_last_key = self.has_last_key or key == 'last'
    end)
    return self
end

function Data:subscribe(on_message)
    local next_position = 1
    local function advance(from, to)
        if from ~= next_position then self.report('a subscription lost its place') end
        next_position = to
    end
    return assert(self.channel:subscribe({
        from = 1,
        on_message = function(_, position)
            advance(position, position + 1)
            on_message()
        end,
        on_checkpoint = function(state, position)
            if state.position ~= position then self.report('a checkpoint has the wrong state') end
            advance(math.min(next_position, position), position + 1)
        end,
        on_gap = advance,
        on_error = self.report,
    }))
end

function Data:start_watch(on_change)
    return assert(self.map:watch('', on_change, {on_error = self.report}))
end

function Data:publish() return self.channel:publish(some_value(), TIMEOUT) end

-- It takes two chunks.
function Data:checkpoint()
    local position = self.subscription:next_position() - 1
    local state = {position = position, padding = ('s'):rep(80000)}
    return position > 0 and self.channel:checkpoint(position, state, TIMEOUT)
end

function Data:write()
    local key, roll = 'keys/' .. math.random(KEYS), math.random(10)
    if roll == 1 then return self.map:delete(key, {timeout = TIMEOUT}) end
    if roll == 2 then
        return self.map:put(self.own_key, some_value(), {ephemeral = true, timeout = TIMEOUT})
    end
    if roll > 4 then return self.map:put(key, some_value(), {timeout = TIMEOUT}) end
    local value, version = self.map:get(key, TIMEOUT)
    return self.map:put(key, some_value(), {if_version = value and version or 0, timeout = TIMEOUT})
end

-- Opens a subscription and a watch, and closes them.
function Data:visit()
    local subscription, watch = self:subscribe(function() end), self:start_watch(function() end)
    local is_ready = watch:wait_ready(TIMEOUT)
    subscription:close()
    watch:close()
    return is_ready
end

---Lets the stalled subscription and watch read on, and writes a last message and a last key.
function Data:resume()
    self.is_stalled = false
    self.resumed:broadcast()
    self.last_position = assert(self.channel:publish('last', 20))
    assert(self.map:put('last', true, {timeout = 20}))
end

function Data:has_caught_up()
    return self.has_last_key and self.stalled_subscription:next_position() > self.last_position
end

return Data
