-- Runs failover for one instance: it waits for the set's lock, and is the master while it has that.
local fiber = require('fiber')
local guard, handover = require('swimring.failover.guard'), require('swimring.failover.handover')
local Instance, queue = require('swimring.failover.instance'), require('swimring.failover.queue')
local roster, takeover = require('swimring.failover.roster'), require('swimring.failover.takeover')
local task, vclock = require('swimring.failover.task'), require('swimring.failover.vclock')

-- A request for the lock ends by itself, so a hung instance is soon out of the others' way.
local LOCK_TIMEOUT = 1
local TICK = 0.25
local PAUSE_AFTER = {promoted = 0, retry = 0.02, blocked = 0.2}
-- Tarantool gives its shutdown triggers 3 s.
local SUCCESSOR_TIMEOUT = 1

local supervisor = {}

local function serve(instance)
    local term = instance.term
    instance:log('info', '%s is the master in term %d', instance.settings.name, term)
    instance.records.changed:broadcast()
    -- Tarantool takes the queue away from an instance that hears of a later term of its own.
    while instance.term and instance:time_left() > 0 and not box.cfg.read_only and
        box.info.ro_reason ~= 'synchro' do
        instance.records.changed:wait(math.min(instance:time_left(), TICK))
    end
    local why = instance:time_left() == 0 and 'it could not renew its lock' or 'it was told to stop'
    instance:log('warn', '%s is no longer the master: %s', instance.settings.name, why)
end

local function use_lock(instance)
    local outcome = takeover.run(instance)
    if outcome == 'promoted' then serve(instance) end
    return outcome
end

local function contend(instance)
    local fence, err = instance.ring:lock(LOCK_TIMEOUT)
    if not fence then return err.type == 'TimedOut' or error(err, 0) end
    instance.fence = fence
    local ok, result = pcall(use_lock, instance)
    if not (instance.is_founder or instance.is_replaced) then
        pcall(instance.stop_writes, instance)
    end
    instance.fence = nil
    instance.ring:unlock(fence)
    if not ok then error(result, 0) end
    fiber.sleep(PAUSE_AFTER[result])
end

---@param settings swimring.failover.Settings
---@param election swimring.Election
---@param records swimring.failover.Records
---@param peers swimring.failover.Peers
---@return swimring.failover.Instance
function supervisor.start(settings, election, records, peers)
    local instance, round = Instance.new(settings, election, records, peers), nil
    local function is_over() return instance.is_over end
    -- Each step looks again at once if the record changed while it ran.
    local function on_change(name, step)
        task.loop(name, is_over, function()
            local version, term = records.versions[settings.set], instance.term
            step()
            if version == records.versions[settings.set] and term == instance.term then
                records.changed:wait(TICK)
            end
        end)
    end
    task.loop('swimring failover', is_over, function() contend(instance) end)
    on_change('swimring failover replication', function() instance:tend() end)
    on_change('swimring failover roster', function()
        if instance.term and not box.info.ro and instance:record() then
            round = roster.update(instance, round)
        end
    end)
    return instance
end

-- Without a successor, the record must ask for all its rows, or a replica would be promoted as it
-- is.
local function leave_rows(instance, term)
    instance:stop_writes()
    instance.records:update(instance.settings.set, function(record)
        record.base = vclock.own()
        return record.term == term
    end)
end

---Hands over, unless failover is paused, and ends the instance's part.
---@param instance swimring.failover.Instance
---@param is_replaced boolean? whether the config now decides `read_only`, which is then left alone
function supervisor.stop(instance, is_replaced)
    instance.is_leaving = true
    local term, set = instance.term, instance.settings.set
    local record = instance:record()
    if term and record and not record.is_paused and not is_replaced then
        local ok, err = pcall(handover.to_any, instance)
        -- The successor asks this instance for its report, and may need its vote.
        if ok then
            instance.records:wait(set, SUCCESSOR_TIMEOUT, function(it) return it.term > term end)
        elseif #instance.settings.instances > 1 then
            instance:log('warn', 'stopping without a successor: %s', tostring(err))
        end
    end
    if term and not is_replaced and (instance:record() or {}).term == term then
        local ok, err = pcall(leave_rows, instance, term)
        if not ok then instance:log('warn', 'cannot record its last rows: %s', tostring(err)) end
    end
    instance.is_over, instance.is_replaced = true, is_replaced
    if is_replaced then queue.release() else instance:stop_writes() end
    guard.remove()
    instance.ring:close()
end

return supervisor
