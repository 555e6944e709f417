-- The master's upkeep of its record: who has returned, who has diverged, and what the quorum is.
local queue, vclock = require('swimring.failover.queue'), require('swimring.failover.vclock')

local host, Replication = require('swimring.host'), require('swimring.failover.replication')

-- A member that lacks a row for this many seconds must catch up before it can be promoted.
local MAX_LAG = 10

local roster = {}

---The state that an instance should have in the record. It is a pure function.
---@param state string? the one that it has
---@param report swimring.failover.Report
---@param master swimring.failover.Report taken after `report`
---@param earlier swimring.failover.Vclock? what the master had a round ago
---@param has_terms boolean
---@return string?
function roster.judge(state, report, master, earlier, has_terms)
    if report.set_uuid ~= master.set_uuid or report.was_refused then return 'diverged' end
    -- The master's own rows can reach a replica before the master has counted them.
    local known = vclock.union(master.vclock, {[master.id] = report.vclock[master.id]})
    if not vclock.covers(known, report.vclock) then
        -- With terms, Tarantool drops an old master's unconfirmed rows, and stops at any other.
        local is_refused = Replication.is_split_brain(master.stopped[report.id])
        return (is_refused or not has_terms) and 'diverged' or state
    end
    if state == 'member' then return state end
    return state == 'joining' and earlier and vclock.covers(report.vclock, earlier) and 'member'
        or 'joining'
end

---Follows one instance from round to round. It is a pure function.
---@param progress {has: table, needs: table, since: number}? the result of the last round
---@param has swimring.failover.Vclock? nil if it is silent
---@param master swimring.failover.Vclock
---@param now number
---@return table progress
---@return boolean is_lagging
function roster.track(progress, has, master, now)
    has = has or progress and progress.has or {}
    if not progress or vclock.covers(has, progress.needs) then
        return {has = has, needs = master, since = now}, false
    end
    local since = progress.since
    return {has = has, needs = progress.needs, since = since}, now - since > MAX_LAG
end

---The log id that the record should have for an instance. A new one is vouched for once that log
---has all that the master had on first seeing it, and so all that the old one had acknowledged.
---@param vouched string? the one that the record has
---@param report swimring.failover.Report
---@param master swimring.failover.Vclock taken after `report`
---@param needs table<string, {log_id: string, rows: table}> by name, kept from round to round
---@return string?
function roster.vouch(vouched, report, master, needs)
    local name, log_id = report.name, report.log_id
    if log_id == vouched then
        needs[name] = nil
        return vouched
    end
    if not (needs[name] and needs[name].log_id == log_id) then
        needs[name] = {log_id = log_id, rows = master}
    end
    return vclock.covers(report.vclock, needs[name].rows) and log_id or nil
end

-- A wish that was left while the master seemed gone could force a loss much later.
local function refuse_successor(instance, term)
    instance.records:update(instance.settings.set, function(record)
        record.successor, record.is_forced = nil, nil
        record.refusal = instance.settings.name .. ' is still the master; try again'
        return record.term == term and instance.term == term and not instance.is_handing_over
    end)
end

local function is_same(a, b)
    if type(a) ~= 'table' or type(b) ~= 'table' then return a == b end
    for key in pairs(b) do
        if a[key] == nil then return false end
    end
    for key, value in pairs(a) do
        if not is_same(value, b[key]) then return false end
    end
    return true
end

local function write(instance, term, fields)
    local function change(record)
        local is_changed = false
        for field, value in pairs(fields) do
            is_changed = is_changed or not is_same(record[field], value)
            record[field] = value
        end
        return is_changed and record.term == term and instance.term == term
    end
    -- An idle master asks the voters nothing.
    if change(table.copy(instance:record())) then
        instance.records:update(instance.settings.set, change)
    end
end

---One round. It takes as long as a silent instance is waited for.
---@param instance swimring.failover.Instance the master
---@param last table? the result of the last round
function roster.update(instance, last)
    local settings, term = instance.settings, instance.term
    last = last and last.term == term and last or {progress = {}, needs = {}}
    local earlier, progress = last.report, last.progress
    if instance:record().successor and not instance.is_handing_over then
        refuse_successor(instance, term)
    end
    write(instance, term, {
        is_serving = true, queue_term = queue.term(), instances = settings.instances,
        uri = settings.uri, has_synchronous_space = queue.has_synchronous_space(),
        must_hear = math.max(instance:record().must_hear or 1, queue.must_hear() or 1),
    })

    if not earlier then instance.forget_founder() end

    local reports = instance.peers:survey(settings.instances, {op = 'report'})
    local record, own, states = instance:record(), instance:report(), {}
    local log_ids = {}
    local is_replicated = earlier ~= nil and earlier.must_hear == own.must_hear
    for _, name in ipairs(settings.instances) do
        local report, state = reports[name], record.states[name]
        -- One that has not seen this term may still be taking rows from an old master.
        local is_current = report and report.set_uuid and
            (report.followed_term == term or report.set_uuid ~= own.set_uuid)
        log_ids[name] = (record.log_ids or {})[name]
        if is_current and name ~= settings.name then
            state = roster.judge(state, report, own, earlier and earlier.vclock, queue.HAS_TERMS)
            if state == 'member' or state == 'joining' then
                log_ids[name] = roster.vouch(log_ids[name], report, own.vclock, last.needs)
            end
        end
        if name ~= settings.name then
            local is_lagging
            progress[name], is_lagging =
                roster.track(progress[name], report and report.vclock, own.vclock, host.now())
            if is_lagging and state == 'member' then state = 'joining' end
        end
        if state ~= record.states[name] then instance:log('info', '%s is now: %s', name, state) end
        states[name] = state
        if state == 'member' then
            is_replicated = is_replicated and is_current and
                vclock.covers(report.vclock, earlier.vclock)
        end
    end
    -- A larger quorum counts only once the writes of the smaller one have spread.
    write(instance, term, {
        states = states, log_ids = log_ids, must_hear = is_replicated and own.must_hear or nil,
    })
    return {term = term, report = own, progress = progress, needs = last.needs}
end

return roster
