-- The promises of a map, checked against all that its writers, readers and watches were told.
local is_linearizable = require('data.history.linearizability')
local records = require('data.history.records')

local fail = records.fail

---A put's value is its `id`.
---@class MapHistory
---@field calls table[] `op`, `key`, `called`, and perhaps `if_version`, `returned` and `error`. A
---put gets a `version`, a delete `existed`, a get `value` and `version`, and a conflict `found`. An
---ephemeral put has `held_until`, the last time when its session was known to be live.
---@field lists table[] `prefix`, `called`, `returned` and `entries`, each {key, version, value}.
---The last one shows the whole map after the last write.
---@field watches table[] `ready`, the time when it had the present values, `may_fall_behind` and
---`is_complete`. Each is an array of {key, version, value}, with no value after a delete.

-- The version of a put that nobody has seen.
local UNSEEN = -1

local Checker = {}
Checker.__index = Checker

function Checker:note(source, key, version, value)
    local put = self.puts[value]
    if not put or put.key ~= key then fail(('nobody put %s in %s'):format(value, key), source) end
    if records.is_refused(put) then fail('a refused put was applied', put, source) end
    if (put.version or version) ~= version then
        fail(('a put also has version %d'):format(version), put, source)
    end
    if (self.by_version[version] or put) ~= put then
        fail(('version %d is used twice'):format(version), self.by_version[version], put)
    end
    put.version, self.by_version[version] = version, put
end

-- The sequential map of one key. A state is its `version`, 0 for none, and the `highest` so far.
function Checker:model()
    local function step(state, call)
        if call.op == 'get' then return (call.version or 0) == state.version and state or nil end
        local is_met = (call.if_version or state.version) == state.version
        if call.error == 'Conflict' then
            local is_unseen = call.found > state.highest and not self.by_version[call.found]
            local fits = call.found == state.version or state.version == UNSEEN and is_unseen
            return not is_met and fits and state or nil
        elseif not is_met then
            return nil
        elseif call.op == 'delete' then
            if call.returned and call.existed ~= (state.version ~= 0) then return nil end
            return {version = 0, highest = state.highest}
        elseif not call.version then
            return {version = UNSEEN, highest = state.highest}
        end
        return call.version > state.highest and {version = call.version, highest = call.version}
            or nil
    end
    return {
        initial = {version = 0, highest = 0},
        step = step,
        key = function(state) return state.version .. '/' .. state.highest end,
        is_read = function(call)
            return call.op == 'get' or call.error == 'Conflict' or call.existed == false
        end,
    }
end

-- What the search is given for a call, if that says anything of the key.
local function to_searched(call)
    if call.returned and (not call.error or call.error == 'Conflict') then return call end
    if call.op == 'get' or records.is_refused(call) then return nil end
    local write = {id = call.id, op = call.op, called = call.called, if_version = call.if_version}
    if call.version then
        -- Somebody saw it, so it did take effect.
        write.version, write.returned = call.version, math.huge
    else
        write.class = call.op .. tostring(call.if_version)
    end
    return write
end

function Checker:calls_by_key()
    local by_key = {}
    for _, call in ipairs(self.history.calls) do
        local calls = by_key[call.key] or {}
        by_key[call.key], calls[#calls + 1] = calls, to_searched(call)
        -- The end of a session is a delete that nobody is told of.
        if call.held_until and call.version then
            table.insert(calls, {op = 'delete', if_version = call.version,
                                 called = call.held_until})
        end
    end
    for _, list in ipairs(self.history.lists) do
        local versions = {}
        for _, entry in ipairs(list.entries) do versions[entry[1]] = entry[2] end
        for key, calls in pairs(by_key) do
            if key:startswith(list.prefix) then
                table.insert(calls, {id = list.id, op = 'get', version = versions[key],
                                     called = list.called, returned = list.returned})
            end
        end
    end
    return by_key
end

-- Returns how many puts it skipped.
function Checker:check_watch(watch)
    local versions, present, reported = {}, {}, {}
    for _, item in ipairs(watch) do
        local key, version, value = unpack(item)
        if version <= (versions[key] or 0) then fail('a watch went back', watch, item) end
        if not value and not present[key] then fail('a watch deleted no key', watch, item) end
        versions[key], present[key], reported[version] = version, value, true
    end
    if not watch.is_complete then return 0 end
    for _, entry in ipairs(self.history.lists[#self.history.lists].entries) do
        if present[entry[1]] ~= entry[3] then fail('a watch ended without', watch, entry) end
        present[entry[1]] = nil
    end
    if next(present) then fail('a watch ended with the deleted ' .. next(present), watch) end
    local skipped = 0
    for version, put in pairs(self.by_version) do
        if put.called > watch.ready and not reported[version] then
            if not watch.may_fall_behind then fail('a watch skipped a put', watch, put) end
            skipped = skipped + 1
        end
    end
    return skipped
end

function Checker:note_all()
    local history = self.history
    for _, call in ipairs(history.calls) do
        if call.op == 'put' then self.puts[call.id] = call end
    end
    for _, call in ipairs(history.calls) do
        if call.version then self:note(call, call.key, call.version, call.value or call.id) end
    end
    for _, list in ipairs(history.lists) do
        for _, entry in ipairs(list.entries) do self:note(list, unpack(entry)) end
    end
    for _, watch in ipairs(history.watches) do
        for _, item in ipairs(watch) do
            if item[3] then self:note(watch, unpack(item)) end
        end
    end
end

---Raises on a broken promise.
---@param history MapHistory
---@return {keys: integer, puts: integer, skipped: integer} counts the keys, the puts that took
---effect, and those that watches skipped when they fell behind
return function(history)
    local self = setmetatable({history = history, puts = {}, by_version = {}}, Checker)
    table.sort(history.lists, function(a, b) return a.called < b.called end)
    self:note_all()
    local applied, model = {}, self:model()
    for _, put in pairs(self.by_version) do table.insert(applied, put) end
    records.check_real_time_order(applied, 'version')
    local counts = {keys = 0, puts = #applied, skipped = 0}
    for key, calls in pairs(self:calls_by_key()) do
        local ok, stuck_at = is_linearizable(model, calls)
        if not ok then
            if stuck_at.returned == math.huge then stuck_at = self.puts[stuck_at.id] end
            fail(('the history of %s is not linearizable'):format(key), stuck_at)
        end
        counts.keys = counts.keys + 1
    end
    for _, watch in ipairs(history.watches) do
        counts.skipped = counts.skipped + self:check_watch(watch)
    end
    return counts
end
