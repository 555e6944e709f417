-- A function that runs on one member at a time.
local fiber = require('fiber')
local cluster, firewall = require('support.group'), require('support.firewall')
local t = require('support.test')

local WAIT = 20

-- Starts a job on a member. Its function notes each start, and sleeps until it is cancelled.
local function sleeper(member, runs, on_cancel)
    return assert(member.e:singleton('job', function(fence)
        local run = {member = member, fence = fence, is_running = true}
        for _, earlier in ipairs(runs) do run.overlaps = run.overlaps or earlier.is_running end
        table.insert(runs, run)
        pcall(fiber.sleep, 1000)
        if on_cancel then on_cancel() end
        run.is_running = false
    end))
end

local function started(runs, count)
    local run = t.wait('run ' .. count .. ' starts', function() return runs[count] end)
    assert(not run.overlaps and (count == 1 or run.fence > runs[count - 1].fence))
    return run
end

t.case('it moves to another member when it is stopped', function()
    local all, runs = cluster(2), {}
    local first = sleeper(all[1], runs)
    started(runs, 1)
    local second = sleeper(all[2], runs)
    fiber.sleep(0.1)
    t.eq({#runs, first:is_running(), second:is_running()}, {1, true, false})
    t.eq({first:stop(), runs[1].is_running, first:stop()}, {true, false, true})
    assert(started(runs, 2).member == all[2])
end)

t.case('it is cancelled while a member that is cut off still has the lock', function()
    local all, runs, left = cluster(2, 1, 1, {session_ttl = 4}), {}, nil
    sleeper(all[2], runs, function()
        left = left or all[2].e:ring('job'):held_for(runs[1].fence)
    end)
    started(runs, 1)
    sleeper(all[1], runs)
    firewall.drop('udp sport ' .. all[2].s.cfg.uri:match('%d+$'))
    assert(started(runs, 2).member == all[1])
    assert(left > 0 and left <= 0.8, left)
end)

t.case('it is cancelled at once by an eviction, or the end of its election or node', function()
    for _, finish in ipairs({
        function(all) assert(all[1].e:evict(all[2].uuid)) end,
        function(all) all[2].e:close() end,
        function(all) all[2].s:quit() end,
    }) do
        local all, runs = cluster(2, 3, 1, {session_ttl = 600}), {}
        sleeper(all[2], runs)
        started(runs, 1)
        finish(all)
        t.wait('it ends', function() return not runs[1].is_running end)
    end
end)

t.case('it runs again after it returns or raises, and may stop itself', function()
    local e, fences, job = cluster(1)[1].e, {}, nil
    job = e:singleton('job', function(fence)
        table.insert(fences, fence)
        if #fences == 1 then error('a bad run') end
        if #fences == 3 then fences.stopped = job:stop() end
    end)
    t.wait('it stops', function() return fences.stopped and not job:is_running() end)
    assert(e:lock('job', 0).fence > fences[3])
end)

t.case('one that ignores the cancel keeps the lock until it ends', function()
    local all, runs, may_end = cluster(2), {}, false
    local job = sleeper(all[1], runs, function()
        repeat pcall(fiber.sleep, 0.01) until may_end
    end)
    started(runs, 1)
    t.fails('TimedOut', 'still runs', job:stop(0.1))
    t.fails('TimedOut', 'has the lock', all[2].e:lock('job', 0))
    may_end = true
    t.eq(job:stop(WAIT), true)
    assert(all[2].e:lock('job', WAIT))
end)

t.case('a reload replaces its function, and may cancel its fibers', function()
    local member, runs = cluster(1)[1], {}
    local job = sleeper(member, runs)
    job._supervisor:cancel()
    started(runs, 1)
    job._supervisor:cancel()
    job._run.worker:cancel()
    started(runs, 2)
    local new_runs = {}
    assert(sleeper(member, new_runs) == job)
    started(new_runs, 1)
    t.eq({#runs, runs[2].is_running}, {2, false})
end)

t.case('one that is stopped while it waits never runs', function()
    local e, runs = cluster(1)[1].e, {}
    local grant, job = assert(e:lock('job', WAIT)), sleeper({e = e}, runs)
    fiber.yield()
    t.eq({grant:unlock(), job:stop()}, {true, true})
    assert(e:lock('job', WAIT))
    t.eq(runs, {})
end)

t.case('bad arguments are named', function()
    local e = cluster(1)[1].e
    t.raises('expected function', e.singleton, e, 'job')
    t.fails('IllegalParams', '1 to 128 bytes, not 0', e:singleton('', print))
    e:close()
    t.fails('SwimError', 'closed', e:singleton('job', print))
end)

t.run({at_once = 4})
