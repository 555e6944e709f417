-- What one worker does with the map: it writes, reads, watches and keeps an ephemeral key.
local clock, fiber = require('clock'), require('fiber')
local jobs = require('data.history.jobs')

local now = clock.monotonic

-- All workers move on to new keys this often, which keeps each search short.
local KEY_SECONDS = 4
local SESSIONS = 'session/'
-- A watch reports this key last, even when it lists the keys again.
local LAST_KEY = '~last'

---@class MapWork
---@field served integer how many of its calls were answered
---@field session_key string? its ephemeral key, while the session lives
local Work = {}
Work.__index = Work

local function present_prefix() return ('%d/'):format(now() / KEY_SECONDS) end

function Work:begin(op, key, if_version)
    return self.recorder:add('call', {op = op, key = key, if_version = if_version, called = now()})
end

function Work:finish(id, err, results)
    local ok = jobs.finish(id, err, results)
    if ok then self.served = self.served + 1 end
    return ok
end

function Work:put(key, if_version, timeout)
    local id = self:begin('put', key, if_version)
    local version, err = self.map:put(key, id, {if_version = if_version, timeout = timeout})
    return self:finish(id, err, {version = version})
end

function Work:delete(key, if_version, timeout)
    local id = self:begin('delete', key, if_version)
    local ok, existed = self.map:delete(key, {if_version = if_version, timeout = timeout})
    return self:finish(id, not ok and existed, {existed = existed})
end

-- Returns the version, which is 0 if there is none or the call fails.
function Work:get(key)
    local id = self:begin('get', key)
    local value, version = self.map:get(key, jobs.some_timeout())
    self:finish(id, not value and version, {value = value, version = version})
    return value and version or 0
end

---@return table[]? entries
function Work:list(prefix, timeout)
    local called, entries = now(), {}
    local found = self.map:list(prefix, timeout)
    if not found then return nil end
    for i, entry in ipairs(found) do entries[i] = {entry.key, entry.version, entry.value} end
    self.recorder:add('list', {prefix = prefix, entries = entries, called = called,
                               returned = now()})
    return entries
end

function Work:use_a_key()
    local key, timeout = present_prefix() .. math.random(3), jobs.some_timeout()
    local roll = math.random(12)
    if roll <= 3 then return self:put(key, nil, timeout) end
    if roll == 4 then return self:delete(key, nil, timeout) end
    if roll == 5 then return self:list(present_prefix(), timeout) end
    local version = self:get(key)
    if roll <= 8 then return self:put(key, version, timeout) end
    if roll == 9 then return self:delete(key, version, timeout) end
end

-- Puts an ephemeral key, and returns when its session has ended. A lock belongs to the same
-- session, so the key must be there for as long as the lock is held.
function Work:keep_a_session_key()
    local recorder = self.recorder
    local grant = self.election:lock(SESSIONS .. recorder.run, 2)
    if not grant then return end
    local key = ('%s%s/%d'):format(SESSIONS, recorder.run, grant.fence)
    local id = recorder:add('call', {op = 'put', key = key, called = now(), held_until = now()})
    local version, err = self.map:put(key, id, {ephemeral = true, timeout = 2})
    -- Otherwise the key may belong to a later session.
    local is_bound = self:finish(id, err, {version = version}) and grant:is_held()
    while is_bound and not jobs.is_stopping do
        local time = now()
        if not grant:is_held() then break end
        recorder:update(id, {held_until = time})
        self.session_key = key
        fiber.sleep(0.1)
    end
    self.session_key = nil
    if not is_bound or jobs.is_stopping then
        repeat until self:delete(key, nil, 2)
    end
    grant:unlock()
end

-- Reads one of the newest ephemeral keys, which may have ended.
function Work:get_a_session_key()
    local key = self.session_keys[#self.session_keys + 1 - math.random(8)]
    if key then self:get(key) end
end

---@return string[] keys the ephemeral keys that exist
function Work:list_session_keys()
    local keys = {}
    for i, entry in ipairs(self.map:list(SESSIONS, 1) or {}) do keys[i] = entry.key end
    return keys
end

-- Starts a watch, records what it reports, and returns once it has the present values.
function Work:watch(fields, on_change)
    local recorder = self.recorder
    local watch = {id = recorder:add('watch', fields)}
    table.insert(self.watches, watch)
    watch.handle = assert(self.map:watch('', function(key, value, version)
        recorder:append(watch.id, {key, version, value})
        watch.has_last_key = watch.has_last_key or key == LAST_KEY
        on_change(key, value)
    end, {on_error = jobs.report}))
    assert(watch.handle:wait_ready())
    recorder:update(watch.id, {ready = now()})
end

---Starts a watch that reads nothing after the present values, until `write_last_key`.
function Work:start_stalled_watch()
    self:watch({may_fall_behind = true}, function()
        while self.is_stalling do fiber.sleep(0.1) end
    end)
    self.is_stalling = true
end

---Ends the history with one put and one list. Before that it changes another map by more than the
---4 MiB that the voters keep for watches, so that the stalled one must list the keys again.
function Work:write_last_key()
    local other, value = assert(self.election:map('other')), ('x'):rep(60000)
    for _ = 1, 80 do assert(other:put('key', value, {timeout = 20})) end
    assert(self:put(LAST_KEY, nil, 20) and self:list('', 20))
    self.is_stalling = false
end

---Whether its watches have reported the last write.
function Work:has_read()
    for _, watch in ipairs(self.watches) do
        if not watch.has_last_key then return false end
    end
    for _, watch in ipairs(self.watches) do self.recorder:update(watch.id, {is_complete = true}) end
    return true
end

---@param recorder Recorder
---@param election swimring.Election
---@return MapWork
function Work.start(recorder, election)
    local self = setmetatable({recorder = recorder, election = election, served = 0, watches = {},
                               session_keys = {}, map = assert(election:map('history'))}, Work)
    for _ = 1, 2 do jobs.repeatedly(0.1, function() self:use_a_key() end) end
    jobs.repeatedly(0.05, function() self:keep_a_session_key() end)
    jobs.repeatedly(0.2, function()
        if self.watches[1] then return self:get_a_session_key() end
        self:watch({}, function(key, value)
            if value and key:startswith(SESSIONS) then table.insert(self.session_keys, key) end
        end)
    end)
    return self
end

return Work
