-- The samples of docs/failover.md, from an empty directory, and the mistakes that a config can
-- have.
local fio, net_box, popen = require('fio'), require('net.box'), require('popen')
local Process, Sets = require('support.process'), require('support.replica_sets')
local t = require('support.test')

local MANUAL = assert(io.open('docs/failover.md')):read('*a')

local function sample(language) return assert(MANUAL:match('```' .. language .. '\n(.-)```')) end

local function write(dir, name, text)
    local file = assert(io.open(fio.pathjoin(dir, name), 'w'))
    file:write(text)
    file:close()
end

local function new_dir(name, text)
    local dir = fio.tempdir()
    t.defer(function() fio.rmtree(dir) end)
    write(dir, name, text)
    return dir
end

local function in_dir(dir, command)
    command = command:gsub('^tarantool', t.TARANTOOL):gsub('^swimring', Sets.PROGRAM)
    return ('cd %s && exec setpriv --pdeathsig KILL %s'):format(dir, command)
end

local function start(dir, command)
    local process = assert(popen.shell(in_dir(dir, command) .. ' >&2'))
    t.defer(function()
        process:signal(popen.signal.SIGKILL)
        process:wait()
    end)
    return process
end

local function expect(dir, command, output)
    local got
    pcall(t.wait, command, function()
        got = Sets.shell(in_dir(dir, command))
        return got == output
    end)
    t.eq(got, output, command)
end

t.case_on_tarantool_3('the config boots two sets, and a client follows the master', function()
    local dir, running = new_dir('config.yaml', sample('yaml')), {}
    for step in (sample('console'):gsub('%$ ', '\0')):gmatch('%Z+') do
        local command, output = step:match('^(.-)\n(.*)$')
        if command:endswith(' &') then
            running[command:match('%-%-name (%S+)')] = start(dir, command:sub(1, -3))
        else
            expect(dir, command, output)
        end
    end
    local connection, seen = net_box.connect('client:change-me@127.0.0.1:3304'), {}
    t.defer(function() connection:close() end)
    for _, key in ipairs({'swimring.failover', 'swimring.failover.storage-a'}) do
        connection:watch(key, function(_, value) seen[key] = value end)
    end
    local function wait_for(name, uri, term)
        t.wait('the client hears of ' .. name, function()
            local master, all = seen['swimring.failover.storage-a'], seen['swimring.failover']
            return master and master.name == name and all and (all['storage-a'] or {}).name == name
        end)
        t.eq(seen['swimring.failover.storage-a'], {name = name, uri = uri, term = term})
    end
    wait_for('storage-a-2', '127.0.0.1:3302', 2)
    running['storage-a-2']:signal(popen.signal.SIGKILL)
    wait_for('storage-a-1', '127.0.0.1:3301', 3)
    t.eq(seen['swimring.failover']['storage-b'].term, 1)
end)

t.case_on_tarantool_3('a reload adds an instance, and a router only watches', function()
    local config = sample('yaml'):gsub('voters: %b[]', 'voters: [storage-a-1]')
    config = config:gsub('storage%-b:.*', [[
routers:
        replication: {failover: 'off'}
        instances:
          router: {iproto: {listen: [{uri: '127.0.0.1:3303'}]}}
]])
    local dir = new_dir('config.yaml', (config:gsub(' +storage%-a%-2.-\n', '')))
    local function run(name)
        start(dir, ('tarantool --name %s --config config.yaml'):format(name))
    end
    local function eval(port, code)
        local connection = net_box.connect('client:change-me@127.0.0.1:' .. port)
        local ok, result = pcall(connection.eval, connection, code)
        connection:close()
        return ok and result
    end
    local MASTER = "return (require('swimring.failover').masters()['storage-a'] or {}).name"
    run('storage-a-1')
    run('router')
    t.wait('the router knows the master', function() return eval(3303, MASTER) == 'storage-a-1' end)

    write(dir, 'config.yaml', config)
    run('storage-a-2')
    t.wait('it has joined', function() return eval(3302, MASTER) end)
    t.eq(eval(3301, "require('config'):reload() return true"), true)
    expect(dir, 'swimring failover switch storage-a-2', 'storage-a-2 is the master of storage-a\n')
    t.wait('the router knows that', function() return eval(3303, MASTER) == 'storage-a-2' end)
    t.eq(eval(3303, 'return not box.info.ro'), true)
end)

t.case_on_tarantool_3('a set that has never booted is shown, and fails the status', function()
    local config = sample('yaml'):gsub('voters: %b[]', 'voters: [storage-a-1]')
    local dir = new_dir('config.yaml', config .. [[
      routers:
        replication: {failover: 'off'}
        instances:
          router: {iproto: {listen: [{uri: '127.0.0.1:3305'}]}}
]])
    for _, name in ipairs({'storage-a-1', 'storage-a-2', 'storage-b-1'}) do
        start(dir, ('tarantool --name %s --config config.yaml'):format(name))
    end
    local function run(words) return Sets.shell(in_dir(dir, 'swimring failover ' .. words)) end
    local function json(words) return require('json').decode((run(words .. ' --json'))) end
    expect(dir, 'swimring failover switch storage-a-2', 'storage-a-2 is the master of storage-a\n')
    for _, words in ipairs({'status', 'status storage-b'}) do
        local output, code = run(words)
        t.contains(output, 'storage-b  storage-b-2  unreachable')
        t.contains(output, 'storage-b has no master: it has never had one')
        t.contains(output, 'there is no master in 1 replica set\n')
        t.eq(code, 1)
    end
    t.contains(run('pause storage-b'), 'storage-b has not had a master yet')
    t.eq(json('switch storage-a-2').master, 'storage-a-2')
    t.eq(json('pause'), {'storage-a'})
end)

t.case('the script boots three instances, and another script watches them', function()
    local dir = new_dir('main.lua', sample('lua script'))
    for _, name in ipairs({'db3', 'db2', 'db1'}) do
        assert(fio.mkdir(fio.pathjoin(dir, name)))
        start(fio.pathjoin(dir, name), 'tarantool ../main.lua ' .. name)
    end
    local router = Process.start()
    router:call(function()
        require('swimring.failover').start({
            name = 'router', swimring = {voters = {'db1', 'db2', 'db3'}, uri = 0, seeds = 3302,
                                         state_dir = '.'},
        })
    end)
    expect(dir, 'swimring failover switch db2', 'db2 is the master of storage\n')
    t.wait('the router hears of it', function()
        return router:call(function()
            return (require('swimring.failover').masters().storage or {}).uri
        end) == '127.0.0.1:3302'
    end)
end)

t.case('start refuses wrong options, and starts nothing', function()
    local failover = require('swimring.failover')
    local function refuses(part, changes)
        t.raises(part, failover.start, require('support.nodes').merge({
            name = 'a', set = 's', instances = {a = 3301}, swimring = {voters = {'a'}},
        }, changes))
        t.eq(failover.election(), nil)
    end
    refuses('unknown option instance', {instance = {}})
    refuses('b is not one of the instances', {name = 'b'})
    refuses('"a b"', {name = 'a b'})
    refuses('swimring.voters is missing', {swimring = {}})
    refuses('voters has A twice', {swimring = {voters = {'a', 'A'}}})
    refuses('it sets box.read_only itself', {box = {read_only = false}})
    refuses('expected number priority', {priority = 'high'})
    t.fails('SwimError', 'is not running', failover.status())
    t.raises('unknown option forse', failover.switch, 'a', {forse = true})
end)

t.case_on_tarantool_3('a config that cannot work is refused with its cause', function()
    for cause, edit in pairs({
        ['swimring.role needs voters'] = {'voters: %b[]', 'cluster: orders'},
        ['leave out replication.peers'] = {'supervised', '%0, peers: []'},
        ['storage-a-2 must have this role too'] = {'storage%-a%-2: {', '%0roles: [], '},
    }) do
        local dir = new_dir('config.yaml', (sample('yaml'):gsub(edit[1], edit[2])))
        local second = start(dir, 'tarantool --name storage-a-2 --config config.yaml')
        local first = in_dir(dir, 'tarantool --name storage-a-1 --config config.yaml')
        t.contains(Sets.shell(first), cause)
        second:signal(popen.signal.SIGKILL)
        second:wait()
    end
end)

t.run()
