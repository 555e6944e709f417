-- This instance as one of its set: its right to write, whom it follows, and what it tells others.
local uuid = require('uuid')
local host, guard = require('swimring.host'), require('swimring.failover.guard')
local queue = require('swimring.failover.queue')
local Replication = require('swimring.failover.replication')
local task, vclock = require('swimring.failover.task'), require('swimring.failover.vclock')

-- A master sets `read_only` when this much of its lock is left.
local MARGIN = 0.05
local CATCH_UP_TIMEOUT = 1
-- The key in `_schema` that has the founder's UUID and the set's size, until the first term.
local FOUNDER = 'swimring.failover.founder'

---@class swimring.failover.Settings
---@field name string
---@field set string
---@field instances string[] in order
---@field uris table<string, any> what `box.cfg.replication` takes for each
---@field uri string where clients reach this instance
---@field priority number|false

---@class swimring.failover.Report
---@field name string
---@field set_uuid string
---@field id string its component of a vclock
---@field vclock swimring.failover.Vclock
---@field is_writable boolean
---@field priority number|false
---@field obstacle string? why it cannot be the master
---@field registered integer how many instances its `_cluster` has
---@field must_hear integer? by its own quorum
---@field has_synchronous_space boolean
---@field log_id string changes whenever its log may have lost rows
---@field served_term integer? the last in which this process was the master
---@field followed_term integer? that of the record by which it replicates
---@field stopped table<string, string> its stopped upstreams
---@field was_refused boolean? whether its history has conflicted with a master's rows

---@class swimring.failover.Instance
---@field settings swimring.failover.Settings
---@field records swimring.failover.Records
---@field peers swimring.failover.Peers
---@field ring swimring.Ring whose lock is the right to be the master
---@field fence integer? while it has that lock
---@field term integer? while it is the master
---@field served_term integer?
---@field is_founder boolean whether it is writable because the set has had no master yet
---@field only_writer any? while set, the one fiber that may write
---@field promise {term: integer, sources: string[]}? whom it follows until that term begins
---@field is_leaving boolean?
local Instance = {}
Instance.__index = Instance

-- Rows that are written but not synced last as long as the kernel runs. Where its boot id is
-- hidden, every restart is taken for a reboot.
local function read_log_id()
    if box.cfg.wal_mode == 'fsync' then return 'fsync' end
    local file = io.open('/proc/sys/kernel/random/boot_id')
    local boot_id = file and file:read('*l')
    if file then file:close() end
    return boot_id or uuid.str()
end

-- The others need a writable instance to join, and may be the voters. So it outlasts a restart.
local function is_founder(settings)
    if not box.info.ro then return true end
    local registered, mark = box.space._cluster:len(), box.space._schema:get(FOUNDER)
    local is_marked = mark ~= nil and mark[2] == box.info.uuid and registered < mark[3]
    return registered < #settings.instances and (registered == 1 or is_marked)
end

---Call it on the founder before anybody can be promoted, and on any other new master.
function Instance.forget_founder()
    if box.space._schema:get(FOUNDER) then box.space._schema:delete(FOUNDER) end
end

---@return swimring.failover.Instance
function Instance.new(settings, election, records, peers)
    local ring, err = election:ring('swimring.failover.' .. settings.set)
    if not ring then error(err, 0) end
    local self = setmetatable({
        settings = settings, records = records, peers = peers, ring = ring,
        replication = Replication.new(), log_id = read_log_id(),
        is_founder = is_founder(settings),
    }, Instance)
    guard.install(function() return self:may_write() end)
    if self.is_founder then box.cfg({read_only = false}) else self:stop_writes() end
    if not box.info.ro then
        box.space._schema:replace({FOUNDER, box.info.uuid, #settings.instances})
    end
    return self
end

---@param level 'info'|'warn'|'error'
function Instance:log(level, message, ...)
    host.log[level](('swimring.failover: %s: %s'):format(self.settings.set, message:format(...)))
end

function Instance.set_uuid() return (box.info.replicaset or box.info.cluster).uuid end

---The last record that it has seen of this set, and not of an earlier set with its name.
---@return swimring.failover.Record?
function Instance:record()
    local record = self.records.known[self.settings.set]
    return record and record.term > 0 and record.set_uuid == self.set_uuid() and record or nil
end

---For how long it can count on its lock.
---@return number seconds
function Instance:time_left()
    return self.fence and math.max(self.ring:held_for(self.fence) - MARGIN, 0) or 0
end

---@return boolean
function Instance:may_write()
    if self.only_writer and not host.is_current(self.only_writer) then return false end
    return self.is_founder or self.term ~= nil and self.ring:is_held(self.fence)
end

---Ends any right to write. It yields only behind another `box.cfg`.
function Instance:stop_writes()
    local term = self.term
    self.term, self.is_founder, self.only_writer = nil, false, nil
    if not box.cfg.read_only then box.cfg({read_only = true}) end
    queue.hold()
    self.served_term = term or self.served_term
end

local function obstacle(self, stopped)
    local record = self:record()
    local error_message = record and stopped[record.master_id]
    if self.is_leaving then return 'is stopping' end
    if self.settings.priority == false then return 'has priority false' end
    if error_message then return 'has stopped replication: ' .. error_message end
    if box.info.status ~= 'running' then return 'is ' .. box.info.status end
    if self.replication:is_switched_off() then return 'has replication switched off' end
end

---@return swimring.failover.Report
function Instance:report()
    local stopped, record = Replication.stopped(), self:record()
    -- The error goes with the upstream, which a diverged instance drops.
    self.was_refused = self.was_refused or
        record and Replication.is_split_brain(stopped[record.master_id])
    return {
        name = self.settings.name, set_uuid = self.set_uuid(), id = tostring(box.info.id),
        vclock = vclock.own(), is_writable = self.term ~= nil or not box.cfg.read_only,
        priority = self.settings.priority, obstacle = obstacle(self, stopped), stopped = stopped,
        registered = box.space._cluster:len(), must_hear = queue.must_hear(),
        served_term = self.served_term, followed_term = self.followed_term,
        was_refused = self.was_refused, log_id = self.log_id,
        has_synchronous_space = queue.has_synchronous_space(),
    }
end

---Brings `box.cfg.replication` in line with the record, or with a promise that is newer.
function Instance:follow()
    local term
    self.replication:follow(function()
        local settings, record = self.settings, self:record()
        if record and self.promise and record.term >= self.promise.term then self.promise = nil end
        if not (record or self.promise) then return nil end
        term = not self.promise and record.term or nil
        local sources = self.promise and self.promise.sources or
            Replication.sources(record, settings.instances, settings.name)
        local uris = {}
        for _, name in ipairs(sources) do table.insert(uris, settings.uris[name]) end
        if #sources == 1 and sources[1] == settings.name then uris = {} end
        return uris, self.term ~= nil
    end)
    self.followed_term = term
end

---Promises the holder of the lock to take rows only from `sources` until `term` begins. So the
---report has all that this instance has acknowledged to the last master, or ever will.
---@return swimring.failover.Report
function Instance:isolate(term, sources)
    local record = self:record()
    if record and record.term >= term then error(('term %d has begun'):format(term), 0) end
    self:stop_writes()
    self.promise = {term = term, sources = sources}
    self:follow()
    return self:report()
end

---@param rows swimring.failover.Vclock
---@return boolean whether this instance has them, after a short wait
function Instance.catch_up(rows)
    return task.wait(CATCH_UP_TIMEOUT, function() return vclock.covers(vclock.own(), rows) end)
end

---What a diverged instance's operator must do.
Instance.DIVERGED = 'has writes that the master lacks, or lacks some that it needs, so it stays ' ..
    'read-only. Copy out what you need, stop it, delete its snapshots and logs, and start it again'

---Keeps an instance that is not the master read-only, also after a reload or a stray `box.cfg`.
function Instance:tend()
    local name, known = self.settings.name, self.records.known[self.settings.set]
    local is_diverged = known ~= nil and known.states[name] == 'diverged'
    if is_diverged and not self.was_diverged then
        self:log('error', '%s %s', name, self.DIVERGED)
    end
    self.was_diverged = is_diverged
    if self.is_founder and (is_diverged or self:record() and not self.fence) then
        self.is_founder = false
    end
    if self.term then
        if self:time_left() > 0 then queue.serve() end
    elseif not (self.is_founder or self.is_claiming) then
        self:stop_writes()
    end
    self:follow()
end

return Instance
