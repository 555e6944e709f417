-- A linearizability checker: Wing and Gong's search, with Lowe's cache of what has been tried.
--
-- A call that never returned may have taken effect at any later time, or not at all. Such calls
-- would make the search exponential, so it tries them last, tries one of each class, and drops a
-- configuration if it has tried the same with only some of them used.

---@class Call
---@field called number
---@field returned number?
---@field class any? calls that never returned and have the same class are interchangeable

---@class Model
---@field initial any
---@field step fun(state: any, call: Call): any? the next state; nil if the result does not fit
---@field key fun(state: any): string|number the same for equal states
---@field is_read fun(call: Call): boolean whether it changes no state in which its result fits

---@class Configuration
---@field state any
---@field open integer[] the calls before `next` that are not yet linearized
---@field next integer the first call that began after one of `open` had returned
---@field used table<Call, true> the calls that never returned and are linearized

local MAX_CONFIGURATIONS = 1e6

local function is_subset(small, large)
    for member in pairs(small) do
        if not large[member] then return false end
    end
    return true
end

local function with(set, member)
    local copy = {[member] = true}
    for other in pairs(set) do copy[other] = true end
    return copy
end

local function without(list, item)
    local copy = {}
    for _, other in ipairs(list) do
        if other ~= item then table.insert(copy, other) end
    end
    return copy
end

-- Opens each call that may come next. Returns the open call that returned first.
local function open_calls(calls, config)
    local first
    for _, index in ipairs(config.open) do
        if not first or calls[index].returned < first.returned then first = calls[index] end
    end
    while calls[config.next] and (not first or calls[config.next].called <= first.returned) do
        local call = calls[config.next]
        table.insert(config.open, config.next)
        if not first or call.returned < first.returned then first = call end
        config.next = config.next + 1
    end
    return first
end

local function is_new(tried, model, config)
    local key = ('%s %d %s'):format(model.key(config.state), config.next,
                                    table.concat(config.open, ' '))
    tried[key] = tried[key] or {}
    for _, used in ipairs(tried[key]) do
        if is_subset(used, config.used) then return false end
    end
    table.insert(tried[key], config.used)
    return true
end

-- The configurations that may follow, the likeliest first.
local function successors(model, calls, unreturned, config, until_time)
    local list, classes = {}, {}
    for _, index in ipairs(config.open) do
        local state = model.step(config.state, calls[index])
        if state ~= nil then
            local successor = {state = state, open = without(config.open, index),
                               next = config.next, used = config.used}
            -- A read that fits now takes nothing from any order that might follow.
            if model.is_read(calls[index]) then return {successor} end
            table.insert(list, successor)
        end
    end
    for _, call in ipairs(unreturned) do
        if call.called > until_time then break end
        if not config.used[call] and not classes[call.class or call] then
            classes[call.class or call] = true
            local state = model.step(config.state, call)
            if state ~= nil then
                table.insert(list, {state = state, open = without(config.open), next = config.next,
                                    used = with(config.used, call)})
            end
        end
    end
    return list
end

---@param model Model
---@param history Call[]
---@return boolean is_linearizable
---@return Call? stuck_at if not, the latest call that the search could not get past
return function(model, history)
    local calls, unreturned = {}, {}
    for _, call in ipairs(history) do table.insert(call.returned and calls or unreturned, call) end
    for _, list in ipairs({calls, unreturned}) do
        table.sort(list, function(a, b) return a.called < b.called end)
    end
    local stack, tried = {{state = model.initial, open = {}, next = 1, used = {}}}, {}
    local stuck_at
    for _ = 1, MAX_CONFIGURATIONS do
        local config = table.remove(stack)
        if not config then return false, stuck_at end
        local first = open_calls(calls, config)
        if not first then return true end
        if not stuck_at or first.returned > stuck_at.returned then stuck_at = first end
        if is_new(tried, model, config) then
            local list = successors(model, calls, unreturned, config, first.returned)
            for i = #list, 1, -1 do table.insert(stack, list[i]) end
        end
    end
    error(('the search of %d calls is too long'):format(#history), 0)
end
