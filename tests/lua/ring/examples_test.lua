-- The ring's two examples, as real processes. The namespace has a subnet of its own.
local fio, net_box, popen = require('fio'), require('net.box'), require('popen')
local programs, t = require('support.programs'), require('support.test')

local scratch, start = programs.scratch, programs.start

-- By Machin's formula, which has nothing in common with the example's.
local function digits_of_pi(count)
    local BASE, size, sum = 1e5, count / 5 + 3, {}
    for i = 1, size do sum[i] = 0 end
    local function divide(number, divisor, quotient)
        local rest = 0
        for i = 1, size do
            rest = rest * BASE + (number[i] or 0)
            quotient[i], rest = math.floor(rest / divisor), rest % divisor
        end
        return quotient
    end
    for x, factor in pairs({[5] = 16, [239] = -4}) do
        local power, term = {math.abs(factor) * x}, {}
        for n = 0, size * 5 / math.log10(x * x) do
            divide(divide(power, x * x, power), 2 * n + 1, term)
            local sign = (-1) ^ n * factor / math.abs(factor)
            for i = 1, size do sum[i] = sum[i] + sign * term[i] end
        end
    end
    for i = size, 2, -1 do
        sum[i - 1], sum[i] = sum[i - 1] + math.floor(sum[i] / BASE), ('%05d'):format(sum[i] % BASE)
    end
    return table.concat(sum):sub(1, count)
end

t.case('processes find each other by broadcast and compute pi, while some are killed', function()
    local dir = scratch()
    assert(os.execute([[ip link add lan type veth peer name lan-end && ip link set lan-end up &&
        for host in 1 2; do ip address add 10.9.8.$host/24 broadcast + dev lan; done &&
        ip link set lan up]]) == 0)
    programs.compile(dir, 'pi', 'examples/pi.c')
    local processes, outputs = {}, {}
    local function add(host)
        local i = #outputs + 1
        processes[i], outputs[i] = start(dir, 'out' .. i, ('./pi 10.9.8.%d 50'):format(host))
    end
    local function await_turns(i)
        t.wait(i .. ' has had turns', function() return outputs[i]():find('%d\n.*%d\n.*%d\n') end)
    end
    for _, host in ipairs({1, 1, 2}) do add(host) end
    for i = 1, 3 do await_turns(i) end
    for victim = 1, 2 do
        processes[victim]:kill()
        add(victim)
        await_turns(3 + victim)
    end

    local pi = digits_of_pi(4000)
    for i = 3, 5 do
        t.wait(i .. ' ends', function() return processes[i].status.state ~= 'alive' end)
        t.eq(processes[i].status.exit_code, 0)
        t.contains(outputs[i](), 'pi = 3.' .. pi:sub(2) .. '\n')
    end
    local turns = 0
    for _, output in ipairs(outputs) do
        for first, digits in output():gmatch('(%d+) (%d+)\n') do
            t.eq(digits, pi:sub(first + 1, first + 20))
            turns = turns + 1
        end
    end
    -- A kill rolls back the victim's last turns. Processes that worked alone would need 600.
    assert(turns >= 200 and turns < 300, turns)
end)

t.case('the job queue refuses the result of a worker that was paused with the lock', function()
    local dir, workers, logs = scratch(), {}, {}
    local command = t.TARANTOOL .. ' ' .. fio.abspath('examples/job_queue.lua')
    start(dir, 'store', command .. ' store')
    for i = 1, 3 do
        workers[i], logs[i] = start(dir, 'log' .. i, ('%s %d a b'):format(command, i))
    end
    local store = net_box.connect(3300, {reconnect_after = 0.05})
    t.defer(function() store:close() end)
    assert(store:wait_connected(20))
    local jobs = store.space.jobs

    local function is_running(job) return job.state == 'open' and job.worker ~= '' end
    local job = t.wait('a worker is paused in a job', function()
        local first = jobs.index.state:select('open', {limit = 1})[1]
        if not (first and is_running(first)) then return end
        workers[tonumber(first.worker)]:signal(popen.signal.SIGSTOP)
        t.sleep(0.05)
        if is_running(jobs:get(first.id)) then return first end
        workers[tonumber(first.worker)]:signal(popen.signal.SIGCONT)
    end)
    local paused = tonumber(job.worker)
    t.wait('another has done it', function() return jobs:get(job.id).state == 'done' end)
    workers[paused]:signal(popen.signal.SIGCONT)
    t.wait('it is refused', function() return logs[paused]():find('fence %d+ is below %d+') end)
    assert(jobs:get(job.id).worker ~= job.worker)
    t.wait('all are done', function() return #jobs.index.state:select('done') == 6 end)
end)

t.run({at_once = 2})
