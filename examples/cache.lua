-- A replicated key-value cache for Tarantool that moves its keys as members come and go.
--
--     local s = swimring.new({uri = 3301, uuid = uuid.new(), seeds = {'db1.example:3301'}})
--     local cache = require('cache').new(s)
--     cache:put('user:7', {name = 'Ada'})
--     cache:get('user:7')
--
-- A key lives on its first two owners, so it survives the loss of one member at a time. Ownership
-- is eventually consistent, so two members may both accept a write; the later clock wins.
local fiber, log = require('fiber'), require('log')

local REPLICAS = 2
local TIMEOUT = 5

local Cache = {}
Cache.__index = Cache

local function is_self(self, member) return member:uuid() == self.swim:self():uuid() end

local function keep_if_newer(self, key, entry)
    local old = self.entries[key]
    if entry and (not old or old.version < entry.version) then self.entries[key] = entry end
end

-- Copies an entry to its key's owners, and then drops it here unless this member is one of them.
local function place(self, key)
    local entry, is_owner = self.entries[key], false
    local owners, err = self.router:owners(key, REPLICAS, TIMEOUT)
    if not owners then return nil, err end
    for _, owner in ipairs(owners) do
        if is_self(self, owner) then
            is_owner = true
        else
            local ok, refusal = self.swim:call(owner:uuid(), {key = key, entry = entry}, TIMEOUT)
            if not ok then return nil, refusal end
        end
    end
    if not is_owner and self.entries[key] == entry then self.entries[key] = nil end
    return true
end

-- A real cache would send batches, and only to the members that lack them.
local function place_all(self)
    local keys, failure = {}, nil
    for key in pairs(self.entries) do table.insert(keys, key) end
    for _, key in ipairs(keys) do
        failure = select(2, place(self, key)) or failure
    end
    return not failure or nil, failure
end

local function rebalance(self)
    while self.changed:get() do
        local ok, err = place_all(self)
        if not ok then
            log.warn('cache: could not move every key yet: %s', err)
            fiber.sleep(0.1)
            self.changed:put(true, 0)
        end
    end
    self.stopped:put(true)
end

-- Runs on the key's owner.
local function serve(self, key, request)
    if request.is_put then
        local old = self.entries[key]
        local version = math.max(fiber.time(), old and old.version + 1e-6 or 0)
        self.entries[key] = {value = request.value, version = version}
        return place(self, key)
    end
    if not self.entries[key] then
        -- The key may have moved here ahead of its data, which the next in line still has.
        for _, owner in ipairs(self.router:owners(key, REPLICAS + 1, TIMEOUT) or {}) do
            local reply = self.swim:call(owner:uuid(), {key = key}, TIMEOUT)
            keep_if_newer(self, key, reply and reply.entry)
        end
    end
    return {value = self.entries[key] and self.entries[key].value}
end

---Returns true once every replica has the value, or `nil, err`.
function Cache:put(key, value)
    local ok, err = self.router:call(key, {is_put = true, value = value}, TIMEOUT)
    if not ok then return nil, err end
    return true
end

---Returns the value, nil for a miss, or `nil, err`.
function Cache:get(key)
    local reply, err = self.router:call(key, {}, TIMEOUT)
    if not reply then return nil, err end
    return reply.value
end

---Hands every entry to the other members. Call it before `s:quit()`.
function Cache:leave()
    self.changed:close()
    self.stopped:get()
    self.router:close()
    self.router = assert(self.swim:router({points = 0}))
    return place_all(self)
end

local function new(swim)
    local self = setmetatable({swim = swim, entries = {}}, Cache)
    self.changed, self.stopped = fiber.channel(1), fiber.channel(1)
    swim:on_call(function(_, request)
        keep_if_newer(self, request.key, request.entry)
        return {entry = not request.entry and self.entries[request.key] or nil}
    end)
    self.router = assert(swim:router())
    self.router:on_call(function(key, request) return serve(self, key, request) end)
    -- Any change of owners can move a replica, and a member that restarts has lost its entries.
    self.router:on_change(function() self.changed:put(true, 0) end)
    swim:on_member_event(function(_, event)
        if event:is_new_generation() then self.changed:put(true, 0) end
    end)
    fiber.create(rebalance, self)
    return self
end

return {new = new}
