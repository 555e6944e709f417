-- A list of triggers, and the queue of calls that they still have to get.
--
-- A call is `trigger(subject, news, ctx)`. The queue holds one call for each subject, so it stays
-- as small as the set of subjects however slow a trigger is.
local host = require('swimring.host')

---@class swimring.Triggers
local Triggers = {}
Triggers.__index = Triggers

---@param name string of the fiber that runs them
---@param prepare? fun(subject, news): any, any makes a call's arguments when its turn comes
---@return swimring.Triggers
function Triggers.new(name, prepare)
    return setmetatable({
        name = name, prepare = prepare, list = {}, calls = {}, places = {}, first = 1, last = 0,
    }, Triggers)
end

local function is_callable(value)
    local metatable = type(value) == 'table' and getmetatable(value)
    return type(value) == 'function' or type(metatable) == 'table' and metatable.__call ~= nil
end

-- Reads every form of Tarantool 2.x and 3.x; returns func, old, name and ctx.
local function parse(func, second, third, fourth)
    if type(func) == 'table' and not is_callable(func) then
        return func.func, nil, func.name or false, func.ctx
    end
    local old = is_callable(second) and second or nil
    if old == nil and second ~= nil then return func, nil, third, second end
    if type(third) == 'string' then return func, nil, third, fourth end
    return func, old, nil, third
end

local function find(list, name, old)
    for i = #list, 1, -1 do
        local trigger = list[i]
        if name and trigger.name == name or trigger.handle == old or trigger.func == old then
            return i
        end
    end
end

---Adds, replaces, removes or lists triggers; takes the arguments of `s:on_member_event`.
---@param where string the method, for errors
function Triggers:set(where, ...)
    local func, old, name, ctx = parse(...)
    if name ~= nil and type(name) ~= 'string' then error(where .. ': name must be a string', 0) end
    if func ~= nil and not is_callable(func) then error(where .. ': expected a function', 0) end
    if func == nil and old == nil and name == nil then
        local handles = {}
        for i, trigger in ipairs(self.list) do handles[i] = trigger.handle end
        return handles
    end
    local place = find(self.list, name, old)
    if old and not place then error('trigger reset: Trigger is not found', 0) end
    if place then self.list[place].is_removed = true end
    if func == nil then
        if place then table.remove(self.list, place) end
        return
    end
    local function handle(subject, news) return func(subject, news, ctx) end
    self.list[place or #self.list + 1] = {func = func, handle = handle, name = name}
    return handle
end

function Triggers:is_empty() return self.list[1] == nil end

---The news that waits for `subject`, if any.
function Triggers:pending(subject)
    local call = self.calls[self.places[subject]]
    return call and call.news
end

---Forgets the news that waits for `subject`.
function Triggers:withdraw(subject)
    local place = self.places[subject]
    if place then self.calls[place], self.places[subject] = nil, nil end
end

-- Takes the oldest call. Returns a copy of the list, since triggers may change it, and the
-- arguments.
local function take_call(self)
    local call = self.calls[self.first]
    self.first = self.first + 1
    if not call then return {} end
    self:withdraw(call.key)
    if self.prepare then return {unpack(self.list)}, self.prepare(call.subject, call.news) end
    return {unpack(self.list)}, call.subject, call.news
end

-- Calls the triggers in `due`, last first, and then works through the queue.
local function deliver(self, due, subject, news)
    while not self.is_closed and (due[1] or self.first <= self.last) do
        if host.is_cancelled() then
            self.task = host.spawn(self.name, deliver, self, due, subject, news)
            return
        end
        if not due[1] then due, subject, news = take_call(self) end
        local trigger = table.remove(due)
        if trigger and not trigger.is_removed then
            local ok, err = host.call(trigger.handle, subject, news)
            if not ok and not self.is_closed then host.report('a trigger', err) end
        end
    end
    self.task = nil
end

---Queues a call. It takes the place of one that waits for the same subject, or `key`.
function Triggers:post(subject, news, key)
    if self:is_empty() then return end
    key = key or subject
    if not self.places[key] then
        self.last = self.last + 1
        self.places[key] = self.last
    end
    self.calls[self.places[key]] = {subject = subject, news = news, key = key}
    self.task = self.task or host.spawn(self.name, deliver, self, {})
end

---Discards the triggers and the queue. One that is running finishes.
function Triggers:discard()
    self.is_closed, self.list, self.calls, self.places = true, {}, {}, {}
end

---Discards the triggers and the queue of each list given. Then yields, if a trigger is asleep, to
---cancel it.
function Triggers.close(...)
    for _, self in ipairs({...}) do self:discard() end
    for _, self in ipairs({...}) do
        if self.task then host.stop(self.task) end
    end
end

return Triggers
