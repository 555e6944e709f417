-- Each set's record in the group's map, and the news of masters that comes from watching them.
local host = require('swimring.host')

local MAP, KEY = 'swimring.failover', 'swimring.failover'
local TIMEOUT = 2

---@class swimring.failover.Record
---@field term integer how many promotions there have been
---@field instances string[]
---@field set_uuid string? Tarantool's, which tells a set from one that was created again
---@field master string? the last that was promoted
---@field master_id string? its component of a vclock
---@field uri string? where clients reach it
---@field base swimring.failover.Vclock? the rows that it had then
---@field queue_term integer? Tarantool's term of that promotion
---@field must_hear integer? how many instances are sure to include one of any quorum
---@field has_synchronous_space boolean?
---@field log_ids table<string, string>? with which each instance has lost no write since `base`
---@field states table<string, 'member'|'joining'|'diverged'> none until the master has checked
---@field is_serving boolean? whether the master became writable, and nobody has found it gone
---@field reason string? why there is no master
---@field is_paused boolean?
---@field successor string? who the operator wants next
---@field is_forced boolean? even at a loss
---@field refusal string? why the last successor was not promoted

---@class swimring.failover.Master
---@field name string
---@field uri string
---@field term integer

---@class swimring.failover.Records
---@field known table<string, swimring.failover.Record> the latest that this member has seen
---@field masters table<string, swimring.failover.Master>
---@field changed {wait: fun(self, timeout: number), broadcast: fun(self)}
local Records = {}
Records.__index = Records

local function check(result, err)
    if result == nil and err then error(err, 0) end
    return result, err
end

local function publish(self, set, record)
    local old = self.masters[set]
    local new = record and record.is_serving and
        {name = record.master, uri = record.uri, term = record.term} or nil
    if (old and old.term) == (new and new.term) then return end
    self.masters[set] = new
    if rawget(box, 'broadcast') then
        box.broadcast(KEY .. '.' .. set, new)
        box.broadcast(KEY, setmetatable(table.copy(self.masters), {__serialize = 'map'}))
    end
    self.on_master(set, new)
end

-- A watch may bring a version after a read has brought a later one.
local function learn(self, set, record, version)
    if version <= (self.versions[set] or 0) then return end
    self.known[set], self.versions[set] = record, version
    publish(self, set, record)
    self.changed:broadcast()
end

---@param election swimring.Election
---@param on_master fun(set: string, master: swimring.failover.Master?) must not yield
---@return swimring.failover.Records
function Records.open(election, on_master)
    local self = setmetatable({
        map = check(election:map(MAP)), on_master = on_master, changed = host.signal(),
        known = {}, versions = {}, masters = {},
    }, Records)
    self.watch = check(self.map:watch('', function(...) learn(self, ...) end))
    return self
end

function Records:close() self.watch:close() end

---Reads a record from the voters. Raises if they do not answer.
---@return swimring.failover.Record record a copy
---@return integer version 0 if the set has none yet
function Records:get(set)
    local record, version = check(self.map:get(set, TIMEOUT))
    if record == nil then return {term = 0, instances = {}, states = {}}, 0 end
    learn(self, set, table.deepcopy(record), version)
    return record, version
end

---@return boolean is_written false if the record is no longer at that version
function Records:put(set, record, version)
    local new_version, err = self.map:put(set, record, {if_version = version, timeout = TIMEOUT})
    if not new_version and err.type == 'Conflict' then return false end
    learn(self, set, table.deepcopy(record), (check(new_version, err)))
    return true
end

---Has `change` edit the record, again if another writer came between. It returns false to give up.
---@param change fun(record: swimring.failover.Record): boolean?
function Records:update(set, change)
    repeat
        local record, version = self:get(set)
    until change(record) == false or self:put(set, record, version)
end

---The sets that have a record, in order.
---@return string[]
function Records:sets()
    local sets = {}
    for i, entry in ipairs((check(self.map:list('', TIMEOUT)))) do sets[i] = entry.key end
    return sets
end

---Waits until the known record of a set fits.
---@param fits fun(record: swimring.failover.Record): any
---@return swimring.failover.Record? nil after the timeout
function Records:wait(set, timeout, fits)
    local deadline = host.now() + timeout
    while not (self.known[set] and fits(self.known[set])) do
        if host.now() >= deadline then return nil end
        self.changed:wait(deadline - host.now())
    end
    return self.known[set]
end

return Records
