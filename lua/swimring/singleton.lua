-- A function that runs on one member at a time: `e:singleton` and the job that it returns.
-- See docs/ring.md.
--
-- A job has two fibers. The worker runs the function and then unlocks, so the lock is kept while
-- that runs. The supervisor takes the lock, and cancels the worker before it can lapse. All state
-- is in the job, so a supervisor that a code reloader cancels can be replaced at any point.
local host, args = require('swimring.host'), require('swimring.args')
local election, errors = require('swimring.election'), require('swimring.errors')
local inbox, resource = require('swimring.inbox'), require('swimring.resource')

-- Between a run's end and asking again, so that a function that fails at once does not spin.
local RESTART_PAUSE = 1
-- The share of the session's ttl that a cancelled function has to finish. The rest covers an
-- election or a break in the network.
local CANCEL_SHARE = 0.2
-- How long a cancelled function may go on before the log says so.
local CANCEL_PATIENCE = 5
local MAX_SLEEP = 3600
local MAX_NAME = require('swimring.library').SWIMRING_MAX_RING_NAME

local Job = resource.class('job', function(job) return {is_running = job:is_running()} end)

---@class swimring.Run
---@field grant swimring.Grant
---@field worker any
---@field ttl number the longest `held_for` so far, since the default ttl is the leader's to say
---@field warn_at number? set when it is cancelled

---@class swimring.Job: swimring.Resource
---@field _name string
---@field _run swimring.Run?
---@field _supervisor any
---@field _resume_at number
---@field _ended {wait: function, broadcast: function} signals the end of each run
local methods = Job.methods

local function title(job) return ('the singleton %q'):format((job._name:gsub('%c', ' '))) end

local function cancel_run(job)
    local run = job._run
    if not run or run.warn_at then return end
    run.warn_at = host.now() + CANCEL_PATIENCE
    host.cancel(run.worker)
end

local function work(job, run)
    if not run.warn_at and run.grant:is_held() then
        local ok, err = host.call(job._handlers.fn, run.grant.fence)
        local is_our_cancel = run.warn_at and host.is_error(err) and err.type == 'FiberIsCancelled'
        if not ok and not is_our_cancel then host.report(title(job), err) end
    end
    run.grant:unlock()
    job._run, job._resume_at = nil, host.now() + RESTART_PAUSE
    job._ended:broadcast()
    inbox.complete(job._node, inbox.GRANT_ENDED)
end

local function start_run(job)
    local grant, err = job._parent:lock(job._name)
    if grant and job._handle then
        local run = {grant = grant, ttl = grant:held_for()}
        run.worker = host.start('swimring singleton', work, job, run)
        job._run, job._refusal = run, nil
    elseif grant then
        grant:unlock()
    elseif job._handle then
        if err.message ~= job._refusal then host.report('locking ' .. title(job), err) end
        job._refusal, job._resume_at = err.message, host.now() + RESTART_PAUSE
    end
end

-- Returns the seconds until the run needs another look.
local function check_run(job, run)
    if not run.warn_at then
        local held_for = run.grant:held_for()
        run.ttl = math.max(run.ttl, held_for)
        local spare = held_for - run.ttl * CANCEL_SHARE
        if spare > 0 then return spare end
        host.log.warn(('swimring: %s is cancelled, since its lock may lapse'):format(title(job)))
        cancel_run(job)
    elseif run.warn_at <= host.now() then
        run.warn_at = math.huge
        host.log.warn(('swimring: %s was cancelled, and still runs'):format(title(job)))
    end
    return run.warn_at - host.now()
end

local function supervise(job)
    while job._handle do
        local pause = job._run and check_run(job, job._run) or job._resume_at - host.now()
        if job._run or pause > 0 then
            inbox.wait(job._node, inbox.GRANT_ENDED, math.max(pause, 0))
        else
            start_run(job)
        end
    end
end

local function start_supervisor(job)
    job._supervisor = host.start('swimring singleton supervisor', function()
        local ok, err = pcall(supervise, job)
        if ok or not job._handle then return end
        if not host.is_cancelled() then
            host.report('supervising ' .. title(job), err)
            job._resume_at = host.now() + RESTART_PAUSE
        end
        -- Tarantool 3 starts no fiber while it shuts down.
        if not pcall(start_supervisor, job) then resource.detach(job) end
    end)
end

local function on_close(job)
    cancel_run(job)
    host.cancel(job._supervisor)
end

---@class swimring.Election
local election_methods = election.methods

---Runs `fn(fence)` in a fiber, on one member at a time, under the lock of this name. The fiber is
---cancelled before the lock can lapse. When `fn` ends, another member runs it, or this one after a
---second. A second call with the name gives the same job, and restarts it with the new function.
---@param name string
---@param fn fun(fence: integer)
---@return swimring.Job?, swimring.Error?
function election_methods:singleton(name, fn)
    local where = 'election:singleton'
    election.check(self, where)
    name = args.text(name, where, 'name')
    if type(fn) ~= 'function' then args.raise(where, 'expected function after name') end
    if not host.cancel then
        args.raise(where, "it needs Tarantool's fibers: use election:lock and grant:held_for")
    end
    if not self._handle then return election.closed() end
    if #name == 0 or #name > MAX_NAME then
        local rule = 'election.singleton: a name must have 1 to %d bytes, not %d'
        return nil, errors.new('IllegalParams', rule:format(MAX_NAME, #name))
    end
    local key = ('singleton of %s: %s'):format(self._key, name)
    local job = self._node.resources[key]
    if not job then
        job = Job.new(self._node, key, true, {}, self)
        job._name, job._resume_at, job._ended, job._on_close = name, 0, host.signal(), on_close
        start_supervisor(job)
    end
    if job._handlers.fn ~= fn then
        job._handlers.fn = fn
        cancel_run(job)
    end
    return job
end

---Whether the function is running on this member now.
---@return boolean
function methods:is_running()
    Job.check(self, 'job:is_running')
    return self._run ~= nil
end

---Ends this member's part in the job: cancels the function, and waits until that has ended and the
---lock is released. After a timeout the job is stopped all the same, and unlocks when it ends.
---Called by the function itself, it does not wait.
---@param timeout? number seconds; for ever by default
---@return true?, swimring.Error?
function methods:stop(timeout)
    local is_open = Job.check(self, 'job:stop')
    local deadline = host.now() + args.timeout(timeout, 'job:stop')
    if is_open then resource.detach(self) end
    while self._run and not host.is_current(self._run.worker) do
        local left = deadline - host.now()
        if left <= 0 then
            return nil, errors.new('TimedOut', 'job.stop: the function still runs')
        end
        self._ended:wait(math.min(left, MAX_SLEEP))
    end
    return true
end
