-- The promises of one channel, checked against all that its publishers and subscribers were told.
local records = require('data.history.records')

local fail = records.fail

-- The most that a message takes of `keep` beyond its data.
local OVERHEAD = 128

---@class ChannelHistory
---@field keep integer
---@field publishes table[] `size`, `called`, and perhaps `returned` with `position` or `error`
---@field checkpoints table[] `position`, `digest`, `called`, and perhaps `returned` and `error`
---@field subscriptions table[] `called`, `from`, `takes_checkpoints`, `is_complete` if it has read
---all, and `returned` if the leader chose `from`. Each is an array of {'message', position, id},
---{'checkpoint', position, digest} and {'gap', first_lost, next_position, time}.

local Checker = {}
Checker.__index = Checker

function Checker:place(message, position)
    if records.is_refused(message) then fail('a refused message was delivered', message) end
    if (message.position or position) ~= position then
        fail(('a message is repeated or moved to %d'):format(position), message)
    end
    if (self.at[position] or message) ~= message then
        fail(('position %d has two messages'):format(position), self.at[position], message)
    end
    message.position, self.at[position] = position, message
    self.last = math.max(self.last, position)
end

-- Each of these takes an item that a subscription got at `next`, and returns its position after it.
local READERS = {}

function READERS.message(self, sub, next, item)
    local _, position, id = unpack(item)
    if position ~= next then
        fail(('an unreported gap or a repeat: %d came in place of %d'):format(position, next), sub)
    end
    self:place(self.by_id[id] or fail('nobody published this message', sub, item), position)
    return next + 1
end

function READERS.checkpoint(self, sub, next, item)
    local _, position, digest = unpack(item)
    if not sub.takes_checkpoints or position < next then
        fail(('a checkpoint does not fit at %d'):format(next), sub, item)
    end
    if not self.saved[position .. ' ' .. digest] then
        fail('nobody saved this checkpoint', sub, item)
    end
    return position + 1
end

function READERS.gap(self, sub, next, item)
    local _, first_lost, next_position = unpack(item)
    if first_lost ~= next or next_position <= next then
        fail(('a gap does not fit at %d'):format(next), sub, item)
    end
    table.insert(self.gaps, {sub, item})
    return next_position
end

-- A gap needs `keep` bytes of later messages, and no checkpoint that the subscriber could have had.
function Checker:check_gap(sub, item)
    local _, first_lost, position, time = unpack(item)
    local kept = 0
    while kept < self.history.keep do
        local message = self.at[position]
        if position > self.last or message and message.called > time then
            fail('messages were dropped that should be kept', sub, item)
        end
        kept, position = kept + OVERHEAD + (message and message.size or self.largest), position + 1
    end
    for _, saved in ipairs(sub.takes_checkpoints and self.history.checkpoints or {}) do
        if saved.position >= first_lost and not saved.error and
           (saved.returned or math.huge) < sub.called then
            fail('a gap came in place of a checkpoint', sub, item, saved)
        end
    end
end

function Checker:check_order()
    local placed, last_of = {}, {}
    for position = 1, self.last do
        local message = self.at[position]
        if message then
            local before = last_of[message.run]
            if before and before.serial > message.serial then
                fail("a sender's order is broken", before, message)
            end
            last_of[message.run] = message
            table.insert(placed, message)
        end
    end
    -- A subscription to what comes next stands just before its first message.
    for _, sub in ipairs(self.history.subscriptions) do
        if sub.returned and sub.from then
            table.insert(placed, {id = sub.id, position = sub.from - 0.5, called = sub.called,
                                  returned = sub.returned})
        end
    end
    records.check_real_time_order(placed, 'position')
end

---Raises on a broken promise.
---@param history ChannelHistory
---@return {last: integer, message: integer, checkpoint: integer, gap: integer} counts the last
---position, and how many of each kind of item were delivered
return function(history)
    local self = setmetatable({history = history, by_id = {}, at = {}, saved = {}, gaps = {},
                               last = 0, largest = 0}, Checker)
    for _, message in ipairs(history.publishes) do
        self.by_id[message.id], self.largest = message, math.max(self.largest, message.size)
        if message.position then self:place(message, message.position) end
    end
    for _, saved in ipairs(history.checkpoints) do
        if not records.is_refused(saved) then
            self.saved[saved.position .. ' ' .. saved.digest] = true
        end
    end
    local counts = {message = 0, checkpoint = 0, gap = 0}
    for _, sub in ipairs(history.subscriptions) do
        sub.next = sub.from
        for _, item in ipairs(sub) do
            sub.next = READERS[item[1]](self, sub, sub.next, item)
            counts[item[1]] = counts[item[1]] + 1
        end
    end
    for _, sub in ipairs(history.subscriptions) do
        if sub.is_complete and sub.next ~= self.last + 1 then
            fail(('a message is lost: the last position is %d'):format(self.last), sub)
        end
    end
    for _, gap in ipairs(self.gaps) do self:check_gap(unpack(gap)) end
    self:check_order()
    counts.last = self.last
    return counts
end
