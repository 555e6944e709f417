-- A queue whose jobs run one at a time and in order, on whichever worker has the lock.
--
--   tarantool examples/job_queue.lua store &
--   for i in 1 2 3; do tarantool examples/job_queue.lua $i wash dry fold & done
--
-- Each worker submits its arguments as jobs, with tickets as their ids, and then works. Stop one in
-- the middle of a job with SIGSTOP, and another does that job. After SIGCONT the first goes on as
-- if it still had the lock, but its fence is old, so the store refuses its result.
local fiber, fio, log = require('fiber'), require('fio'), require('log')
local net_box, swimring = require('net.box'), require('swimring')

local STORE = '127.0.0.1:3300'
local WORKERS = {
    {uuid = '00000000-0000-4000-8000-000000000001', uri = '127.0.0.1:3301'},
    {uuid = '00000000-0000-4000-8000-000000000002', uri = '127.0.0.1:3302'},
    {uuid = '00000000-0000-4000-8000-000000000003', uri = '127.0.0.1:3303'},
}
local me = WORKERS[tonumber(arg[1])]
assert(me or arg[1] == 'store', 'usage: tarantool job_queue.lua store | 1|2|3 [JOB...]')
local dir = 'job_queue-' .. arg[1]
assert(fio.mktree(dir))

-- The store knows nothing of swimring. It only remembers the highest fence that it has seen.
local function run_store()
    local function fenced(write)
        return function(fence, ...)
            return box.atomic(function(...)
                local highest = box.space.fence:get(1)[2]
                if fence < highest then error(('fence %d is below %d'):format(fence, highest)) end
                if fence > highest then box.space.fence:replace({1, fence}) end
                return write(...)
            end, ...)
        end
    end
    local function mark(id, state, worker)
        return box.space.jobs:update(id, {{'=', 'state', state}, {'=', 'worker', worker}})
    end
    rawset(_G, 'take', fenced(function(worker)
        local job = box.space.jobs.index.state:min('open')
        return job and job.state == 'open' and mark(job.id, 'open', worker) or nil
    end))
    rawset(_G, 'finish', fenced(function(worker, id) mark(id, 'done', worker) end))

    box.cfg({work_dir = dir})
    box.once('schema', function()
        local jobs = box.schema.space.create('jobs', {format = {
            {'id', 'unsigned'}, {'name', 'string'}, {'state', 'string'}, {'worker', 'string'},
        }})
        jobs:create_index('id')
        jobs:create_index('state', {parts = {'state', 'id'}})
        box.schema.space.create('fence'):create_index('id')
        box.space.fence:insert({1, 0})
        for _, space in ipairs({'jobs', 'fence'}) do
            box.schema.user.grant('guest', 'read,write', 'space', space)
        end
        for _, name in ipairs({'take', 'finish'}) do
            box.schema.func.create(name)
            box.schema.user.grant('guest', 'execute', 'function', name)
        end
    end)
    box.cfg({listen = STORE})
end

local function must(result, err) return result or error(err) end

local function run_worker()
    local uuids, uris = {}, {}
    for i, worker in ipairs(WORKERS) do uuids[i], uris[i] = worker.uuid, worker.uri end
    local swim = must(swimring.new({uuid = me.uuid, uri = me.uri, seeds = uris}))
    local election = must(swim:election({voters = uuids, state_dir = dir}))
    -- Tickets wait while another member has their ring's lock, so ids get a ring of their own.
    local ids, queue = must(election:ring('job ids')), must(election:ring('jobs'))
    local store = net_box.connect(STORE, {reconnect_after = 0.1})
    store:wait_connected()

    for i = 2, #arg do store.space.jobs:insert({must(ids:ticket()), arg[i], 'open', ''}) end

    local function do_next_job(fence)
        local job = store:call('take', {fence, arg[1]})
        if job == nil then return end
        fiber.sleep(0.2) -- The work itself.
        store:call('finish', {fence, arg[1], job[1]})
        log.info('job %d, %q, is done under fence %d', job[1], job[2], fence)
    end
    while swim:is_configured() do
        local ok, err = pcall(queue.with_lock, queue, nil, do_next_job)
        if not ok then log.warn('a job was not recorded: %s', err) end
        fiber.sleep(0.05)
    end
end

if me then run_worker() else run_store() end
