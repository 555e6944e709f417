-- The examples of channels and maps, and the daemon of docs/c.md, as real processes.
local fio, net_box, popen = require('fio'), require('net.box'), require('popen')
local programs, t = require('support.programs'), require('support.test')

local start = programs.start

local function await(output, pattern)
    local ok, found = pcall(t.wait, pattern, function() return output():match(pattern) end)
    return ok and found or error(found .. ' in:\n' .. output():sub(-2000), 2)
end

t.case('the counter hands out each ticket once, and rejoins through a checkpoint', function()
    local dir, processes, outputs = programs.scratch(), {}, {}
    programs.compile(dir, 'counter', 'examples/counter.c')
    local function run(slot, arguments)
        processes[slot], outputs[slot] = start(dir, 'out' .. slot, './counter ' .. arguments)
    end
    for i = 1, 3 do run(i, i .. ' 60') end
    for i = 1, 3 do await(outputs[i], 'done') end
    processes[1]:kill()
    programs.wait(processes[1])
    run(4, '1 20')
    await(outputs[4], '^restored the checkpoint.*done')

    local owners, total = {}, 0
    for slot, output in ipairs(outputs) do
        for first, last in output():gmatch('tickets (%d+) to (%d+)') do
            for ticket = tonumber(first), tonumber(last) do
                t.eq(owners[ticket], nil, 'the earlier owner of ' .. ticket)
                owners[ticket], total = slot, total + 1
            end
        end
    end
    t.eq(total, 200 * 3)
    processes[4]:terminate()
    t.eq(programs.wait(processes[4]), 0)
    local next_ticket = tonumber(await(outputs[4], 'with ticket (%d+) next'))
    t.eq({owners[next_ticket - 1], owners[next_ticket]}, {4})
end)

t.case('a cache drops a key that changes, and everything after a gap', function()
    local dir = programs.scratch()
    local command = t.TARANTOOL .. ' ' .. fio.abspath('examples/cache_invalidation.lua')
    start(dir, 'db.log', command .. ' db')
    local process, log = start(dir, 'cache.log', command .. ' 1')
    local function connect(port)
        local connection = net_box.connect(port, {reconnect_after = 0.05})
        t.defer(function() connection:close() end)
        return assert(connection:wait_connected(20)) and connection
    end
    local users, cache = connect(3320).space.users, connect(3321)
    local function await_cached(id, name)
        t.wait(name .. ' is cached', function()
            local user, is_cached = cache:call('get', {id})
            return is_cached and user[2] == name
        end)
    end
    users:replace({2, 'Bob'})
    users:replace({1, 'Ann'})
    await_cached(1, 'Ann')
    users:replace({1, 'Anna'})
    await_cached(1, 'Anna')
    await_cached(2, 'Bob')

    -- The change of user 1 is among those that are lost.
    process:signal(popen.signal.SIGSTOP)
    local function flood()
        local last
        for id = 3, 5000 do last = users:replace({id}, {is_async = true}) end
        assert(last:wait_result())
    end
    flood()
    users:replace({1, 'Annabel'})
    flood()
    t.sleep(0.5)
    process:signal(popen.signal.SIGCONT)
    await(log, 'the cache is flushed')
    t.eq(cache:call('get', {1})[2], 'Annabel')
    t.eq(select(2, cache:call('get', {2})), false)
end)

t.case('feature flags reach every server, and outlast a restart of all', function()
    local dir, servers, outputs = programs.scratch(), {}, {}
    local script = ' ' .. fio.abspath('examples/feature_flags.lua') .. ' '
    local function serve(pattern)
        for i, host in ipairs({'luajit', 'luajit', t.TARANTOOL}) do
            servers[i], outputs[i] = start(dir, 'out' .. i, host .. script .. 'serve ' .. i)
        end
        for _, output in ipairs(outputs) do await(output, pattern) end
    end
    local function change(arguments, pattern)
        local process, output = start(dir, 'command', 'luajit' .. script .. arguments)
        assert(programs.wait(process) == 0, (output()))
        for i = 1, 3 do await(outputs[i], pattern) end
    end
    serve('serving')
    change('set search 100', 'search is on')
    change('set checkout 25', 'checkout is off')
    change('set checkout 50', 'checkout is on')
    change('unset search', 'search is off')
    for _, server in ipairs(servers) do server:kill() end
    for _, server in ipairs(servers) do programs.wait(server) end
    serve('checkout is on.*serving')
    for _, output in ipairs(outputs) do t.eq(output():find('search'), nil) end
end)

t.case('in the daemon of the manual, another member reports when the first stops', function()
    local dir, daemons, outputs = programs.scratch(), {}, {}
    local page, source = assert(io.open('docs/c.md')), assert(io.open(dir .. '/daemon.c', 'w'))
    source:write((assert(page:read('*a'):match('```c daemon\n(.-)```'))))
    assert(page:close() and source:close())
    programs.compile(dir, 'daemon', dir .. '/daemon.c')
    for _, name in ipairs({'a', 'b', 'c'}) do
        daemons[name], outputs[name] = start(dir, name .. '.log', './daemon ' .. name)
    end
    local REPORT = 'message %d+: (%a) reports under fence '
    local first = await(outputs.a, REPORT)
    await(outputs.a, 'election default: [abc] leads')
    daemons[first]:terminate()
    t.eq(programs.wait(daemons[first]), 0)
    outputs[first] = nil
    local line
    for _, output in pairs(outputs) do
        local fence = await(output, 'under fence (%d+)')
        local found = await(output, '(message %d+: [^' .. first .. '] reports under fence %d+)')
        assert(tonumber(found:match('%d+$')) > tonumber(fence))
        t.eq(found, line or found)
        line = found
    end
end)

t.run({at_once = 4})
