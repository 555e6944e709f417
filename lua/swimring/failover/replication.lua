-- Whom an instance replicates from.
--
-- A replica that goes on acknowledging a deposed master could complete a quorum that the successor
-- does not know of, and would pass on rows that conflict with the successor's.
local fiber, json = require('fiber'), require('json')
local host, queue = require('swimring.host'), require('swimring.failover.queue')
local vclock = require('swimring.failover.vclock')

-- Tarantool keeps a working connection only if its peer answers in this time. But it is then an
-- orphan until it has synced with all that answered, so a master waits for none.
local CONNECT_TIMEOUT, NO_WAIT = 0.2, 1e-6
-- An orphan that has lost a peer before they had synced stays one until it is reconfigured.
local ORPHAN_PATIENCE = 2
-- Rows that were received before a change reach the log in about this time.
local SETTLE = 0.005

---@class swimring.failover.Replication
---@field applied string? the URIs that were last asked for
---@field result string? `box.cfg.replication` after that
local Replication = {}
Replication.__index = Replication

function Replication.new() return setmetatable({mutex = fiber.channel(1)}, Replication) end

---The instances to replicate from under this record.
---@param record swimring.failover.Record after the first term
---@param instances string[]
---@param me string
---@return string[]
function Replication.sources(record, instances, me)
    local state = record.states[me]
    if state == 'diverged' then return {} end
    -- Without terms nothing filters rows, so they flow only from the master, to those it has
    -- checked.
    if not queue.HAS_TERMS then return state and me ~= record.master and {record.master} or {} end
    local is_filtered = record.queue_term and queue.term() >= record.queue_term
    local sources = {}
    for _, name in ipairs(instances) do
        state = record.states[name]
        local is_safe = state == 'member' or state == 'joining' or name == me
        if is_safe or is_filtered and state ~= 'diverged' then table.insert(sources, name) end
    end
    return sources
end

local function current() return json.encode(box.cfg.replication or {}) end

---Whether somebody else has switched replication off. That is left as it is.
---@return boolean
function Replication:is_switched_off()
    local now = box.cfg.replication
    local is_off = now == nil or now == '' or type(now) == 'table' and #now == 0
    return is_off and self.result ~= nil and self.result ~= '[]' and not self.mutex:is_full()
end

---The upstreams that an error has stopped.
---@return table<string, string> messages by the peer's id
function Replication.stopped()
    local messages = {}
    for id, peer in pairs(box.info.replication) do
        if peer.upstream and peer.upstream.status == 'stopped' then
            messages[tostring(id)] = tostring(peer.upstream.message)
        end
    end
    return messages
end

---@param message string? that of a stopped upstream
---@return boolean
function Replication.is_split_brain(message) return (message or ''):find('Split%-Brain') ~= nil end

local function is_stuck_orphan(self)
    local is_waiting = box.info.status == 'orphan'
    for _, peer in pairs(is_waiting and box.info.replication or {}) do
        if peer.upstream and peer.upstream.status == 'sync' then is_waiting = false end
    end
    self.orphan_since = is_waiting and (self.orphan_since or host.now()) or nil
    return is_waiting and host.now() - self.orphan_since > ORPHAN_PATIENCE
end

local function configure(uris, connect_timeout)
    local during, after = {replication_connect_timeout = connect_timeout}, {}
    if queue.HAS_TERMS then during.replication_sync_timeout = NO_WAIT end
    for option in pairs(during) do after[option] = box.cfg[option] end
    box.cfg(during)
    local ok, err = pcall(box.cfg, {replication = uris})
    box.cfg(after)
    if not ok then error(err, 0) end
end

local function follow(self, get_uris)
    local uris, is_master = get_uris()
    if not uris then return end
    if is_stuck_orphan(self) then
        self.orphan_since, self.applied = nil, nil
        configure({}, NO_WAIT)
    end
    local wanted = json.encode(uris)
    if wanted == self.applied and current() == self.result then return end
    configure(uris, is_master and NO_WAIT or CONNECT_TIMEOUT)
    self.applied, self.result = wanted, current()
    if is_master then return end
    repeat
        local before = vclock.own()
        fiber.sleep(SETTLE)
    until #uris > 0 or vclock.covers(before, vclock.own())
end

---Replicates from just these URIs. They are asked for once no other change is under way.
---@param get_uris fun(): table?, boolean? also whether this instance is writable; nil for no change
function Replication:follow(get_uris)
    if self:is_switched_off() then return end
    self.mutex:put(true)
    local ok, err = pcall(follow, self, get_uris)
    self.mutex:get(0)
    if not ok then error(err, 0) end
end

return Replication
