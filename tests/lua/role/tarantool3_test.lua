-- The role in Tarantool 3 itself.
local Cluster = require('support.cluster')
local nodes, t = require('support.nodes'), require('support.test')

local case = t.case_on_tarantool_3

local function listen(...)
    local listeners = {}
    for i, uri in ipairs({...}) do listeners[i] = ("{uri: '%s'}"):format(uri) end
    return ('iproto:\n  listen: [%s]\n'):format(table.concat(listeners, ', '))
end

local function peer(uri) return ("  advertise: {peer: {uri: '%s'}}\n"):format(uri) end

local function options(text) return ('roles_cfg: {swimring.role: {%s}}\n'):format(text) end

local function reload(process) process:call(function() require('config'):reload() end) end

local function is_leader() return require('support.voter_role').election:is_leader() end

local function watch_departures()
    require('swimring.role').instance():on_member_event(function(member)
        if member:status() ~= 'alive' then rawset(_G, 'departure', member:status()) end
    end)
end

local function departure(process)
    return t.wait('a member goes', function()
        return process:call(function() return rawget(_G, 'departure') end)
    end)
end

case('SIGTERM stops dependent roles, hands over the lead and leaves', function()
    local cluster, instances, voters, all = Cluster.new(), {}, {}, {}
    for i = 1, 3 do
        voters[i] = nodes.uuid()
        instances['db' .. i] = listen(('$%d:3301'):format(i)) ..
            ('database: {instance_uuid: %s}'):format(voters[i])
    end
    cluster:configure(instances, ([[
        roles: [support.voter_role, swimring.role]
        roles_cfg: {support.voter_role: {voters: [%s]}}
    ]]):format(table.concat(voters, ', ')))
    for i = 1, 3 do all[i] = cluster:start('db' .. i, i) end
    for i = 1, 3 do cluster:expect(all[i], '$1:3301 $2:3301 $3:3301') end
    local function find_leader()
        for i, process in ipairs(all) do
            if process:call(is_leader) then return i end
        end
    end
    local leader = table.remove(all, t.wait('one leads', find_leader))
    all[1]:call(watch_departures)
    leader:signal('SIGTERM')
    t.eq(leader:wait(), 0, leader:log())
    t.eq(departure(all[1]), 'left')
    t.contains(leader:log(), 'the voter stops, and leads: true')
    t.wait('another leads', find_leader)
end)

case('an instance with no usable address is named, and stops no other', function()
    local cluster = Cluster.new()
    cluster:configure({
        db1 = listen('$1:3301'),
        db2 = listen('0.0.0.0:3301', '$2:3302'),
        everywhere = listen('0.0.0.0:3301'),
        typo = listen('$4:3301') .. options("uri: '$4:33o1'"),
    })
    local db1, db2 = cluster:start('db1', 1), cluster:start('db2', 2)
    cluster:expect(db1, '$1:3301 $2:3302')
    cluster:expect(db2, '$1:3301 $2:3302')
    t.contains(db1:log(), 'instance everywhere is not a seed: iproto has no IP address')
    t.contains(db1:log(), 'instance typo is not a seed: ')
    local everywhere = cluster:start('everywhere', 3)
    t.eq(everywhere:wait(), 1)
    t.contains(everywhere:log(), 'set iproto.advertise.peer.uri')
end)

local DEBIAN_HOSTS = '127.0.0.1 localhost\n127.0.1.1 db%d\n$%d db%d\n'

for name, iproto in pairs({
    ['loopback and a public address'] = listen('127.0.0.1:3302', '$N:3301'),
    ['loopback and its peer address'] = listen('127.0.0.1:3301', '$N:3301') .. peer('$N:3301'),
    ['a Unix socket and 0.0.0.0'] = listen('unix/:./a.sock', '0.0.0.0:3301') .. peer('$N:3301'),
    ['[::]'] = listen('[::]:3301') .. peer('$N:3301'),
    ['its address, under a name for 127.0.1.1'] = listen('$N:3301') .. peer('dbN:3301'),
    ['a TCP port that is not the UDP port'] = listen('$N:3302') .. options("uri: '0.0.0.0:3301'"),
}) do
    case('hosts meet when each listens on ' .. name, function()
        local cluster, all = Cluster.new(), {}
        cluster:configure({db1 = iproto:gsub('N', 1), db2 = (iproto:gsub('N', 2))})
        for i = 1, 2 do
            all[i] = cluster:start('db' .. i, i, DEBIAN_HOSTS:format(i, 3 - i, 3 - i))
        end
        for i = 1, 2 do cluster:expect(all[i], '$1:3301 $2:3301') end
        all[2]:call(function()
            require('swimring.role').instance():on_call(function() return box.info.name end)
        end)
        t.eq(all[1]:call(function(uuid)
            return require('swimring.role').instance():call(uuid, 'name', 20)
        end, all[2]:call(function() return box.info.uuid end)), 'db2')
    end)
end

case('localhost works where iproto takes it for ::1', function()
    local cluster = Cluster.new()
    cluster:configure({db1 = listen('localhost:3301')})
    local db1 = cluster:start('db1', 1, '::1 localhost\n127.0.0.1 localhost\n')
    cluster:expect(db1, '127.0.0.1:3301')
    t.eq(db1:call(function() return box.info.listen end), '[::1]:3301')
end)

case('a reload moves the node with iproto, and one without the role makes it leave', function()
    local cluster = Cluster.new()
    local function configure(text) cluster:configure({db1 = listen('$1:3301'), db2 = text}) end
    configure(listen('$2:3301'))
    local db1, db2 = cluster:start('db1', 1), cluster:start('db2', 2)
    cluster:expect(db1, '$1:3301 $2:3301')
    for _, step in ipairs({
        {listen('0.0.0.0:3301') .. peer('$2:3301'), '0.0.0.0:3301', '$2:3301'},
        {listen('127.0.0.1:3301', '$2:3301'), '$2:3301', '$2:3301'},
        {listen('$2:3302'), '$2:3302', '$2:3302'},
    }) do
        configure(step[1])
        reload(db2)
        local bound = db2:call(function() return require('swimring.role').instance().cfg.uri end)
        t.eq(bound, cluster:expand(step[2]))
        cluster:expect(db1, '$1:3301 ' .. step[3])
    end
    db1:call(watch_departures)
    configure(listen('$2:3302') .. 'roles: []')
    reload(db2)
    t.eq(departure(db1), 'left')
    db2:signal('SIGTERM')
    t.eq(db2:wait(), 0, db2:log())
end)

case('a refused reload changes nothing, and Prometheus gets the figures', function()
    local cluster = Cluster.new()
    cluster:write('key', 'aes256-gcm:' .. ('ab'):rep(32))
    local instances = {db1 = listen('$1:3301'), db2 = listen('$2:3301')}
    cluster:configure(instances, options(('cluster: a, key_file: %s/key'):format(cluster.dir)))
    local db1 = cluster:start('db1', 1)
    cluster:expect(db1, '$1:3301')
    local db2 = cluster:start('db2', 2)
    cluster:expect(db2, '$1:3301 $2:3301')
    cluster:configure(instances, options('hartbeat: 1'))
    t.raises('unknown option hartbeat', reload, db2)
    t.eq(db2:call(function() return require('swimring.role').instance().cfg.cluster end), 'a')
    local page = db2:call(function()
        return require('metrics.plugins.prometheus').collect_http().body
    end)
    t.contains(page, '# TYPE swimring_drops_total counter')
    local labels = assert(page:match('swimring_members(%b{}) 2\n'), 'no series with two members')
    for _, label in ipairs({'alias="db2"', 'node="role"', 'status="alive"'}) do
        t.contains(labels, label)
    end
end)

case('the samples of the manual start a node and its election', function()
    local samples = assert(io.open('docs/tarantool.md')):read('*a'):gmatch('```yaml\n(.-)```')
    local function start(sample)
        local cluster = Cluster.new()
        cluster:write('swimring.key', 'aes256-gcm:' .. ('ab'):rep(32))
        sample = sample:gsub('/etc/myapp', cluster.dir)
        cluster:configure({['storage-a-1'] = listen('$1:3301')}, sample)
        local process = cluster:start('storage-a-1', 1)
        cluster:expect(process, '$1:3301')
        return process
    end
    t.eq(start(samples()):call(function()
        return require('swimring.role').instance().cfg.cluster
    end), 'orders')
    t.eq(start(samples()):call(function()
        return #require('swimring.role').election():status().voters
    end), 3)
    t.eq(samples(), nil, 'a sample that is not run')
end)

t.run({at_once = 3})
