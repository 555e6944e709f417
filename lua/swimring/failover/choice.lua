-- Chooses a set's next master from its record and its instances' reports. It is a pure function.
--
-- A confirmed write of the last term is on a quorum, so it is on one of any `must_hear` instances.
-- One of an earlier term is in the record's `base`. So the next master needs the base, and as many
-- of the last master's rows as anybody who was heard. An instance whose host has rebooted may have
-- lost rows that it had acknowledged, so it is not one of the `must_hear`.
local vclock = require('swimring.failover.vclock')

local choice = {}

---@class swimring.failover.Plan
---@field master string
---@field vclock swimring.failover.Vclock what it must have before it writes
---@field freshest string an instance that has that
---@field members string[] those that were heard, and have no row from outside the set's history
---@field heard string[]
---@field log_ids table<string, string> for the next record
---@field is_settled boolean the last master answered for itself, so nobody has to stop replicating

local function filter(list, predicate)
    local kept = {}
    for _, item in ipairs(list) do
        if predicate(item) then table.insert(kept, item) end
    end
    return kept
end

local function names_of(reports)
    local names = {}
    for i, report in ipairs(reports) do names[i] = report.name end
    return names
end

local function state_of(record, report)
    return record.term == 0 and 'member' or record.states[report.name]
end

---Why an instance cannot be promoted, whatever rows it has.
---@param record swimring.failover.Record
---@param report swimring.failover.Report
---@return string?
function choice.obstacle(record, report)
    local state = state_of(record, report)
    if state == 'diverged' then return 'has diverged' end
    if report.obstacle then return report.obstacle end
    if state ~= 'member' then return 'has not caught up with the master' end
end

-- One that is still writable may go on writing, so its vclock shows nothing. Before the first term
-- that is the instance which created the set, and it becomes the master.
local function heard_from(record, instances, reports)
    local heard, silent = {}, {}
    for _, name in ipairs(instances) do
        local report = reports[name]
        local counts = report and report.set_uuid == record.set_uuid and
            (record.term == 0 or not report.is_writable)
        table.insert(counts and heard or silent, counts and report or name)
    end
    return heard, silent
end

-- The master that has been running since its promotion has every write of the set.
local function is_incumbent(record, report)
    if record.term == 0 then return report.is_writable end
    return report.name == record.master and report.served_term == record.term
end

local function must_hear(record, instances, heard)
    local count = record.must_hear or 1
    for _, report in ipairs(heard) do
        local first = math.min(report.registered, #instances)
        count = math.max(count, record.term == 0 and first or report.must_hear or 1)
    end
    return count
end

-- Those that may have lost a confirmed write with the end of their log.
local function rebooted_among(record, heard)
    local synchronous = filter(heard, function(report) return report.has_synchronous_space end)
    if record.term == 0 or not record.has_synchronous_space and #synchronous == 0 then return {} end
    local vouched = record.log_ids or {}
    return filter(heard, function(report) return report.log_id ~= vouched[report.name] end)
end

-- Why those that were heard may all lack a confirmed write.
local function shortfall(record, instances, heard, silent)
    local needed = must_hear(record, instances, heard)
    -- Once all have answered, no other copy is left to wait for.
    local rebooted = #silent > 0 and rebooted_among(record, heard) or {}
    if #heard - #rebooted >= needed then return nil end
    local reason = ('%d instances must answer to show that no confirmed write is lost, ' ..
        'and these do not: %s'):format(needed, table.concat(silent, ', '))
    if heard[1] and heard[1].registered > #instances then
        reason = reason .. ' (_cluster has more instances than the config)'
    end
    if #rebooted == 0 then return reason end
    return ('%s; after a reboot these do not count: %s (a power cut can lose the end of a log)')
        :format(reason, table.concat(names_of(rebooted), ', '))
end

-- The next term's base has every earlier write, so what a log has lost by now no longer matters.
local function next_log_ids(record, heard)
    local ids = table.copy(record.log_ids or {})
    for _, report in ipairs(heard) do ids[report.name] = report.log_id end
    return ids
end

local function required_rows(record, heard)
    local rows, id = record.base or {}, record.master_id
    for _, report in ipairs(heard) do
        rows = vclock.union(rows, record.term == 0 and report.vclock or {[id] = report.vclock[id]})
    end
    return rows
end

-- Sorts the best first: by rows, then a running master, priority, the last master, and name.
local function sort(reports, record, rows)
    local function key(report)
        return {
            vclock.missing(report.vclock, rows), is_incumbent(record, report) and 0 or 1,
            -(report.priority or 0), report.name == record.master and 0 or 1, report.name,
        }
    end
    table.sort(reports, function(a, b)
        a, b = key(a), key(b)
        for i = 1, #a do
            if a[i] ~= b[i] then return a[i] < b[i] end
        end
        return false
    end)
    return reports
end

local function named(reports, name)
    return filter(reports, function(report) return report.name == name end)[1]
end

local function pick(record, heard, rows, volunteer, are_all_heard)
    local wanted = record.successor or record.is_paused and record.master
    if wanted then
        local report = named(heard, wanted)
        local obstacle = not report and 'does not answer' or choice.obstacle(record, report)
        if not obstacle then return report end
        local prefix = record.successor and '' or 'failover is paused, and '
        return nil, ('%s%s %s'):format(prefix, wanted, obstacle)
    end
    local ready = filter(heard, function(report) return not choice.obstacle(record, report) end)
    -- A master that restarted may have lost the end of its log. If it wrote on, it would reuse the
    -- numbers of rows that a silent instance has, and no vclock would show that.
    local safe = filter(ready, function(report)
        return are_all_heard or report.name ~= record.master or is_incumbent(record, report)
    end)
    if #ready > 0 then
        return named(ready, volunteer) or sort(#safe > 0 and safe or ready, record, rows)[1]
    end
    local obstacles = {}
    for i, report in ipairs(heard) do
        obstacles[i] = report.name .. ' ' .. choice.obstacle(record, report)
    end
    return nil, 'no instance is ready: ' .. table.concat(obstacles, '; ')
end

-- The operator has accepted the loss of whatever the successor lacks.
local function forced(record, heard)
    local master = named(heard, record.successor)
    if not master then return nil, record.successor .. ' does not answer' end
    local members = filter(heard, function(it) return vclock.covers(master.vclock, it.vclock) end)
    return {
        master = master.name, vclock = master.vclock, freshest = master.name,
        members = names_of(members), heard = names_of(heard), is_settled = false,
        log_ids = next_log_ids(record, heard),
    }
end

---@param record swimring.failover.Record
---@param instances string[] the set's names
---@param reports table<string, swimring.failover.Report> of those that answered and have booted
---@param volunteer string? wins if it is ready, since a better one has not come forward
---@return swimring.failover.Plan?
---@return string? reason why nobody may be promoted
function choice.choose(record, instances, reports, volunteer)
    local heard, silent = heard_from(record, instances, reports)
    -- A founder needs no lock, so nothing would stop one that is cut off.
    if record.is_forced and record.term > 0 then return forced(record, heard) end

    local incumbents = filter(heard, function(report) return is_incumbent(record, report) end)
    if #incumbents > 1 then
        local names = table.concat(names_of(incumbents), ' and ')
        return nil, names .. ' are writable; make all but one read-only'
    end
    local doubt = shortfall(record, instances, heard, silent)
    if doubt and (record.term == 0 or #incumbents == 0) then return nil, doubt end

    local rows = required_rows(record, heard)
    local members = filter(heard, function(report)
        local state = state_of(record, report)
        return state == 'member' or state == 'joining'
    end)
    local freshest = sort(members, record, rows)[1]
    if not (freshest and vclock.covers(freshest.vclock, rows)) then
        return nil, 'no instance that answers and has not diverged has every write that may ' ..
            'have been confirmed'
    end

    local master, reason = record.term == 0 and incumbents[1], nil
    if not master then master, reason = pick(record, heard, rows, volunteer, #silent == 0) end
    if not master then return nil, reason end
    local is_fresh = vclock.covers(master.vclock, rows)
    return {
        master = master.name, vclock = rows, freshest = is_fresh and master.name or freshest.name,
        members = names_of(members), heard = names_of(heard), is_settled = #incumbents == 1,
        log_ids = next_log_ids(record, heard),
    }
end

return choice
