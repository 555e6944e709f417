-- What an instance does with the lock: it finds who should be the master, and if that is itself,
-- begins the next term.
local host = require('swimring.host')
local choice, queue = require('swimring.failover.choice'), require('swimring.failover.queue')
local task, vclock = require('swimring.failover.task'), require('swimring.failover.vclock')

-- How much longer the last master is waited for once all others have answered.
local STRAGGLER = 0.03
-- A better instance that has not taken the lock in this time may be cut off from the voters.
local GIVE_WAY_FOR = 2
local ORPHAN_TIMEOUT = 0.5

local takeover = {}

-- A set that was created again starts afresh, but only if all its instances agree that it was.
local function own_record(instance, stored)
    local uuid, instances = instance.set_uuid(), instance.settings.instances
    if stored.term > 0 and stored.set_uuid == uuid then return stored end
    return {
        term = 0, instances = instances, set_uuid = uuid, states = {},
        must_hear = stored.term > 0 and #instances or nil,
        successor = stored.successor, is_forced = stored.is_forced,
    }
end

local function survey(instance, record)
    local instances, me = instance.settings.instances, instance.settings.name
    return instance.peers:survey(instances, {op = 'report'}, function(reports)
        local last = reports[record.master]
        local is_settled = last and last.served_term == record.term and not last.is_writable
        if is_settled and reports[me] and reports[record.successor or record.master] then
            if record.successor or not last.obstacle then return 0 end
        end
        for _, name in ipairs(instances) do
            if not reports[name] and name ~= record.master then return nil end
        end
        return choice.choose(record, instances, reports) and STRAGGLER
    end)
end

local function explain(instance, stored, version, reason)
    if stored.term > 0 and stored.set_uuid ~= instance.set_uuid() then return end
    if stored.reason == reason and not stored.successor then return end
    if stored.term == 0 then stored.instances = instance.settings.instances end
    stored.is_serving, stored.reason, stored.refusal = false, reason, stored.successor and reason
    stored.successor, stored.is_forced = nil, nil
    if instance.records:put(instance.settings.set, stored, version) then
        instance:log('warn', 'there is no master: %s', reason)
    end
end

-- Has all that were heard stop replicating from the rest, and plans again on what they have then.
-- One that does not answer this time is one of the rest, so the others are asked again.
local function isolate(instance, record, term, plan)
    local request = {op = 'isolate', term = term, sources = plan.members}
    if not queue.HAS_TERMS then request.sources = {plan.freshest} end
    local reports, me = instance.peers:survey(plan.heard, request), plan.master
    if not reports[me] then return nil, me .. ' is waiting for another box.cfg' end
    -- It was ready a moment ago, and a change of sources makes it an orphan until it has synced.
    reports[me].obstacle = nil
    local new, reason = choice.choose(record, instance.settings.instances, reports, me)
    if not new or new.master ~= me then return nil, reason or new.master .. ' is the better' end
    if #new.heard < #plan.heard then return isolate(instance, record, term, new) end
    return new
end

local function next_record(instance, stored, plan)
    local settings, states = instance.settings, {}
    for name, state in pairs(stored.set_uuid == instance.set_uuid() and stored.states or {}) do
        -- Nobody has more rows than a master that answered. Otherwise, one that was silent may.
        if plan.is_settled or state == 'diverged' then states[name] = state end
    end
    for _, name in ipairs(plan.members) do
        states[name] = not stored.is_forced and stored.states[name] == 'joining' and 'joining'
            or 'member'
    end
    return {
        term = stored.term + 1, instances = settings.instances, set_uuid = instance.set_uuid(),
        master = settings.name, master_id = tostring(box.info.id), uri = settings.uri,
        base = vclock.own(), states = states, is_paused = stored.is_paused,
        must_hear = stored.must_hear or queue.must_hear(), log_ids = plan.log_ids,
        has_synchronous_space = queue.has_synchronous_space(),
        -- Rows of older terms are filtered as before.
        queue_term = plan.is_settled and stored.queue_term or nil,
    }
end

local function promote(instance, term)
    instance:follow()
    if instance:time_left() == 0 then return false end
    instance.is_claiming = true
    local is_consecutive = term == 1 or instance.served_term == term - 1
    local ok, err =
        pcall(queue.claim, box.cfg.read_only and not instance.served_term, is_consecutive)
    instance.is_claiming = false
    if not ok then error(err, 0) end
    if instance:time_left() == 0 then return false end
    instance.term, instance.is_founder, instance.was_refused = term, false, nil
    box.cfg({read_only = false})
    return true
end

local function volunteer(instance, term)
    local since = instance.gave_way
    if since and since.term == term and host.now() - since.time > GIVE_WAY_FOR then
        return instance.settings.name
    end
end

---Call it with the lock. Raises if the voters do not answer.
---@param instance swimring.failover.Instance
---@return 'promoted'|'blocked'|'retry' outcome
function takeover.run(instance)
    local settings = instance.settings
    local stored, version = instance.records:get(settings.set)
    local record = own_record(instance, stored)
    local reports, me = survey(instance, record), volunteer(instance, stored.term)
    local plan, reason = choice.choose(record, settings.instances, reports, me)
    if plan and me and plan.master ~= me and (record.successor or record.is_paused) then
        plan, reason = nil, plan.master .. ' answers, but has not taken the lock'
    end
    if not plan then
        instance.gave_way = nil
        explain(instance, stored, version, reason)
        return 'blocked'
    end
    if plan.master ~= settings.name then
        if not (instance.gave_way and instance.gave_way.term == stored.term) then
            instance.gave_way = {term = stored.term, time = host.now()}
        end
        return 'retry'
    end

    if not plan.is_settled then plan, reason = isolate(instance, record, stored.term + 1, plan) end
    if not plan then
        explain(instance, stored, version, reason)
        return 'retry'
    end
    local function is_running() return box.info.status == 'running' end
    if not (instance.catch_up(plan.vclock) and task.wait(ORPHAN_TIMEOUT, is_running)) then
        explain(instance, stored, version,
                ('%s is catching up with %s'):format(settings.name, plan.freshest))
        return 'retry'
    end
    -- From the write on, the others may replace a founder without hearing from it.
    if instance.is_founder then
        instance.forget_founder()
        instance.term, instance.is_founder = stored.term + 1, false
    end
    local new = next_record(instance, stored, plan)
    local is_promoted = instance:time_left() > 0 and
        instance.records:put(settings.set, new, version) and promote(instance, new.term)
    return is_promoted and 'promoted' or 'retry'
end

return takeover
