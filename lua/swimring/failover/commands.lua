-- What an operator can ask of any member that runs the module. Each command raises its failure.
local choice, Instance = require('swimring.failover.choice'), require('swimring.failover.instance')
local host, vclock = require('swimring.host'), require('swimring.failover.vclock')

local NOT_BOOTED = 'it has never had one. Its first boot needs all of its instances running'

local commands = {}

---@class swimring.failover.Cluster
---@field records swimring.failover.Records
---@field peers swimring.failover.Peers

local function fail(message, ...) error(message:format(...), 0) end

local function is_supervised(instance)
    local function get(option) return require('config'):get(option, {instance = instance}) end
    return get('replication.failover') == 'supervised' and not get('replication.anon') and
        require('fun').index('swimring.failover', get('roles') or {}) ~= nil
end

-- A set gets its record only when it has booted. These are the instances of each other set that
-- the config of Tarantool 3 puts under failover. A script has no such config.
local function unbooted_sets(recorded)
    local ok, all = pcall(function()
        return box.info.name ~= nil and require('config'):instances()
    end)
    local sets, has_record = {}, {}
    for _, set in ipairs(recorded) do has_record[set] = true end
    for name, place in pairs(ok and all or {}) do
        local set = place.replicaset_name
        if not has_record[set] and is_supervised(name) then
            sets[set] = sets[set] or {}
            table.insert(sets[set], name)
        end
    end
    for _, instances in pairs(sets) do table.sort(instances) end
    return sets
end

local function sets_named(sets, set)
    if not set then return sets end
    for _, name in ipairs(sets) do
        if name == set then return {set} end
    end
    if unbooted_sets(sets)[set] then fail('%s has not had a master yet', set) end
    fail('no replica set is named %s; the sets are: %s', set, table.concat(sets, ', '))
end

local function describe_instance(record, name, report, newest)
    local row = {name = name, state = 'unreachable'}
    if report then
        row.behind = vclock.missing(report.vclock, newest)
        row.reason = not report.is_writable and choice.obstacle(record, report) or nil
        row.state = report.is_writable and 'master' or row.reason and 'not ready' or 'replica'
    end
    if record.states[name] == 'diverged' then
        row.state, row.reason = 'diverged', Instance.DIVERGED
    end
    return row
end

local function describe_set(cluster, set, configured)
    local record = cluster.records:get(set)
    record.instances = configured or record.instances
    if record.term == 0 then record.reason = record.reason or NOT_BOOTED end
    local reports, newest = cluster.peers:survey(record.instances, {op = 'report'}), {}
    for name, report in pairs(reports) do
        if record.states[name] ~= 'diverged' then newest = vclock.union(newest, report.vclock) end
    end
    local status = {name = set, term = record.term, is_paused = record.is_paused == true}
    local writable = {}
    status.instances = {}
    for i, name in ipairs(record.instances) do
        status.instances[i] = describe_instance(record, name, reports[name], newest)
        if status.instances[i].state == 'master' then table.insert(writable, name) end
    end
    if #writable == 1 then
        status.master = writable[1]
    elseif #writable > 1 then
        status.reason = table.concat(writable, ' and ') .. ' each say that they are writable; ' ..
            'if that lasts, stop all but one'
    else
        status.reason = record.reason or ('%s is not known to be writable, and no other ' ..
            'instance has had the lock yet'):format(record.master)
    end
    return status
end

---@class swimring.failover.SetStatus
---@field name string
---@field master string? the one instance that says that it is writable
---@field reason string? why there is none
---@field term integer
---@field is_paused boolean
---@field instances {name: string, state: string, behind: number?, reason: string?}[]

---@param cluster swimring.failover.Cluster
---@param request {set: string?}
---@return swimring.failover.SetStatus[]
function commands.status(cluster, request)
    local tasks, statuses, sets = {}, {}, cluster.records:sets()
    local unbooted = unbooted_sets(sets)
    for set in pairs(unbooted) do table.insert(sets, set) end
    table.sort(sets)
    -- A silent instance delays its set, so the sets are asked side by side.
    for i, set in ipairs(sets_named(sets, request.set)) do
        tasks[i] = host.start('swimring status', describe_set, cluster, set, unbooted[set])
        tasks[i]:set_joinable(true)
    end
    local failure
    for i, task in ipairs(tasks) do
        local ok, result = task:join()
        if ok then statuses[i] = result else failure = result end
    end
    if failure then error(failure, 0) end
    return statuses
end

local function set_paused(cluster, set, is_paused)
    local sets = sets_named(cluster.records:sets(), set)
    for _, name in ipairs(sets) do
        cluster.records:update(name, function(record) record.is_paused = is_paused end)
    end
    return sets
end

---@return string[] sets
function commands.pause(cluster, request) return set_paused(cluster, request.set, true) end

---@return string[] sets
function commands.resume(cluster, request) return set_paused(cluster, request.set, nil) end

local function set_of(cluster, instance)
    for _, set in ipairs(cluster.records:sets()) do
        local record = cluster.records:get(set)
        for _, name in ipairs(record.instances) do
            if name == instance then return set, record end
        end
    end
    fail('no replica set has an instance named %s, or its set has never booted', instance)
end

-- A writable master hands over. Without one, whoever has the lock next reads the wish.
local function ask_for_switch(cluster, set, record, request)
    local master = record.master and cluster.peers:call(record.master, {op = 'report'})
    if master and master.is_writable then
        if record.master == request.instance then return false end
        local ok, err = cluster.peers:call(record.master,
            {op = 'hand_over', successor = request.instance}, request.timeout)
        if ok == nil then error(err, 0) end
        if ok ~= true then fail('%s', ok) end
        return true
    end
    cluster.records:update(set, function(it)
        if it.term ~= record.term then fail('%s has just become the master', it.master) end
        it.successor, it.is_forced, it.refusal = request.instance, request.force or nil, nil
    end)
    return true
end

---@param cluster swimring.failover.Cluster
---@param request {instance: string, force: boolean?, timeout: number}
---@return {set: string, master: string, term: integer}
function commands.switch(cluster, request)
    local deadline = host.now() + request.timeout
    local set, record = set_of(cluster, request.instance)
    local term = record.term
    if ask_for_switch(cluster, set, record, request) then
        -- So that what the watch has yet to bring is not taken for the outcome.
        cluster.records:get(set)
        record = cluster.records:wait(set, deadline - host.now(), function(it)
            return it.term > term and it.is_serving or it.term == term and not it.successor
        end)
    end
    if not record then
        -- A wish that outlived its command could force a loss much later.
        cluster.records:update(set, function(it)
            it.successor, it.is_forced = nil, nil
            return it.term == term
        end)
        fail('%s has not become the master in time', request.instance)
    end
    if not (record.is_serving and record.master == request.instance) then
        fail('%s', record.refusal or record.master .. ' has become the master instead')
    end
    return {set = set, master = record.master, term = record.term}
end

return commands
