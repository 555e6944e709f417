-- A planned change of master, which loses nothing: the successor has every row before the lock
-- moves.
local fiber = require('fiber')
local choice, queue = require('swimring.failover.choice'), require('swimring.failover.queue')
local task, vclock = require('swimring.failover.task'), require('swimring.failover.vclock')

local DRAIN_TIMEOUT, CATCH_UP_TIMEOUT = 0.5, 1.5

local handover = {}

local function fail(message, ...) error(message:format(...), 0) end

local function wait_for(instance, successor)
    local request = {op = 'catch_up', vclock = vclock.own()}
    if not instance.peers:call(successor, request, CATCH_UP_TIMEOUT) then
        fail('%s has not caught up with the master in time', successor)
    end
end

-- Refuses new writes, and returns when all that had begun are in the vclock.
local function drain(instance)
    instance.only_writer = fiber.self()
    if not task.wait(DRAIN_TIMEOUT, function() return not queue.has_own() end) then
        fail('synchronous transactions are waiting for their quorum')
    end
    -- The log is written in order, and a delete is logged even if it finds nothing.
    box.space._schema:delete('swimring.failover')
end

local function set_successor(instance, term, successor)
    instance.records:update(instance.settings.set, function(record)
        record.successor, record.is_forced, record.refusal = successor, nil, nil
        return record.term == term
    end)
end

local function hand_over(instance, successor)
    local term = instance.term
    local report = instance.peers:call(successor, {op = 'report'})
    local obstacle = not report and 'does not answer' or choice.obstacle(instance:record(), report)
    if obstacle then fail('%s %s', successor, obstacle) end
    -- Writes go on during the slow steps.
    set_successor(instance, term, successor)
    local ok, err = pcall(function()
        wait_for(instance, successor)
        drain(instance)
        wait_for(instance, successor)
    end)
    if ok and instance.term == term then return instance:stop_writes() end
    instance.only_writer = nil
    set_successor(instance, term, nil)
    error(ok and 'the master lost its lock meanwhile' or err, 0)
end

---Makes the master read-only once the successor has all its rows. Otherwise it raises the reason,
---and the master goes on.
---@param instance swimring.failover.Instance
---@param successor string
function handover.to(instance, successor)
    if not instance.term then fail('%s is not the master', instance.settings.name) end
    if instance.is_handing_over then fail('another switch is under way') end
    instance.is_handing_over = true
    local ok, err = pcall(hand_over, instance, successor)
    instance.is_handing_over = false
    instance.records.changed:broadcast()
    if not ok then error(err, 0) end
end

-- Under load the vclocks differ by chance, and the successor catches up anyway.
local function best_successor(instance)
    local settings, best = instance.settings, nil
    local reports = instance.peers:survey(settings.instances, {op = 'report'})
    for _, name in ipairs(settings.instances) do
        local report = reports[name]
        if report and not choice.obstacle(instance:record(), report) then
            local lead = best and report.priority - best.priority
            if lead == 0 then lead = vclock.missing(best.vclock, report.vclock) end
            if not best or lead > 0 then best = report end
        end
    end
    return best and best.name
end

---Hands over to the best ready instance. Raises the reason if there is none.
---@param instance swimring.failover.Instance a master that is leaving
function handover.to_any(instance)
    handover.to(instance, best_successor(instance) or fail('no other instance is ready'))
end

return handover
