-- The role under a mock of Tarantool 3's config, so that any version tests it. Nodes are real.
local fio = require('fio')
local mock_config, scrape = require('support.config'), require('support.metrics')
local Process = require('support.process')
local nodes, t = require('support.nodes'), require('support.test')
local host, role = require('swimring.host'), require('swimring.role')

local NAME, KEY = 'swimring.role', ('k'):rep(32)
local instances

assert(os.execute('ip address add 10.9.8.1/32 dev lo') == 0)
assert(os.execute('ip address add fd00::8/128 dev lo nodad') == 0)

-- Makes this process the instance `me` of a cluster, and returns its iproto address.
local function boot(others, listen)
    instances = nodes.merge({me = {roles = {NAME}}}, others)
    mock_config(instances, {uuid = nodes.uuid(), listen = listen or nodes.uri()})
    t.defer(role.stop)
    return box.info.listen
end

-- The config of an instance that has the role.
local function instance(listen, peer, options)
    local iproto = {listen = {}, advertise = {peer = {uri = peer}}}
    for i, uri in ipairs(listen) do iproto.listen[i] = {uri = uri} end
    return {roles = {NAME}, iproto = iproto, roles_cfg = {[NAME] = options}}
end

-- Returns a function that gives the warnings since.
local function record_warnings()
    local warn, lines = host.log.warn, {}
    host.log.warn = function(line) table.insert(lines, line) end
    t.defer(function() host.log.warn = warn end)
    return function() return table.concat(lines, '\n') end
end

local function reload(role_config)
    role.validate(role_config)
    role.apply(role_config)
    return role.instance()
end

local function key_file(text)
    local path = fio.tempdir() .. '/key'
    local file = assert(io.open(path, 'w'))
    file:write(text)
    file:close()
    return path
end

local function wait_for_status(s, uuid, status)
    t.wait('a member is ' .. status, function()
        local member = s:member_by_uuid(uuid)
        return member and member:status() == status
    end)
end

t.case('with no options, the node takes the identity of the instance and finds the rest', function()
    local peer = nodes.lively({gc_mode = 'off'})
    local listen = {{uri = 'unix/:/run/a.sock'}, {uri = peer:self():uri()}}
    local uri = boot({peer = {roles = {'other', NAME}, iproto = {listen = listen}}})
    local s = reload(nil)
    t.eq({s:self():uri(), tostring(s:self():uuid())}, {uri, box.info.uuid})
    wait_for_status(peer, box.info.uuid, 'alive')
    wait_for_status(s, peer:self():uuid(), 'alive')
    t.eq(scrape()['swimring_members{node="role",status="alive"}'], 2)
    -- The entry of a member that left is soon dropped, but its object keeps the status.
    local member = peer:member_by_uuid(box.info.uuid)
    role.stop()
    t.eq(role.instance(), nil)
    t.wait('it has left', function() return member:status() == 'left' end)
end)

t.case('with voters, the names give the UUIDs and the role opens the election', function()
    local dir, warnings = fio.tempdir(), record_warnings()
    t.defer(function() fio.rmtree(dir) end)
    boot({})
    local cfg = box.cfg
    rawset(box, 'cfg', {memtx_dir = dir})
    t.defer(function() rawset(box, 'cfg', cfg) end)
    reload({})
    t.eq(role.election(), nil)

    local s, uuid = reload({voters = {' Me '}}), require('swimring').uuid_of('me')
    local election = role.election()
    t.eq({s:self():uuid(), s:self():payload()}, {uuid, {name = 'me'}})
    t.eq(election:wait_leader(20):uuid(), uuid)
    assert(fio.path.exists(dir .. '/default.election'))

    reload({voters = {'me', 'other'}, lease = 2})
    assert(role.election() == election and election:is_leader())
    t.contains(warnings(), 'the new lease takes effect at a restart')
    t.contains(warnings(), 'changes its voters only by `swimring voters`')
    t.eq(reload({}):self():uuid(), uuid)
    t.eq(role.election(), nil)
end)

t.case('wrong options of the election are refused', function()
    t.raises('voters must have 1 to 9 names', role.validate, {voters = {}})
    t.raises('expected table voters', role.validate, {voters = 'a, b'})
    t.raises('voters: ', role.validate, {voters = {'a b'}})
    t.raises('lease needs voters', role.validate, {lease = 1})
    t.raises('leave out uuid', role.validate, {voters = {'a'}, uuid = nodes.uuid()})
end)

t.case('the seeds are the addresses that instances with the role advertise', function()
    local iproto = {listen = {{uri = '0.0.0.0:1'}}, advertise = {peer = {uri = '127.0.0.1:2'}}}
    boot({
        a = {roles = {NAME}, iproto = iproto},
        b = {roles = {NAME}, iproto = iproto, roles_cfg = {[NAME] = {uri = '127.0.0.1:3'}}},
        c = {roles = {'other'}, iproto = iproto},
        d = {iproto = iproto},
        e = {roles = {NAME}, iproto = {listen = {{uri = '[::1]:4'}}}},
    })
    t.eq(reload({}).cfg.seeds, {'127.0.0.1:2', '127.0.0.1:3'})
    for i = 1, 100 do instances[('f%03d'):format(i)] = instances.a end
    t.eq(#reload({}).cfg.seeds, 64)
    t.eq(reload({seeds = {}}).cfg.seeds, {})
end)

t.case('an instance with no usable address is named in the log, and is no seed', function()
    local warnings, uri = record_warnings(), nodes.uri()
    local unusable = {
        everywhere = instance({'0.0.0.0:1'}),
        any_port = instance({'127.0.0.1:0'}),
        unix = instance({'unix/:/run/a.sock'}),
        typo = instance({'127.0.0.1:1'}, nil, {uri = '127.0.0.1:33o1'}),
        list = instance({'127.0.0.1:1'}, nil, {uri = {1}}),
        text = instance({'127.0.0.1:1'}, nil, 'yes'),
        same = instance({uri}),
        remote = instance({'10.9.8.2:1'}),
    }
    boot(nodes.merge(unusable, {good = instance({'0.0.0.0:1', '[::1]:2', '127.0.0.1:3'})}), uri)
    t.eq(reload({}).cfg.seeds, {'127.0.0.1:3'})
    for name in pairs(unusable) do t.contains(warnings(), ('instance %s is not a'):format(name)) end
end)

-- The config; then what iproto has bound; then what the node binds, and what it advertises.
for name, row in pairs({
    ['loopback, then a public address'] = {instance({'127.0.0.1:1', '10.9.8.1:2'}),
        {'127.0.0.1:1', '10.9.8.1:2'}, '10.9.8.1:2'},
    ['loopback, then the peer address'] = {instance({'127.0.0.1:1', '10.9.8.1:2'}, '10.9.8.1:2'),
        {'127.0.0.1:1', '10.9.8.1:2'}, '10.9.8.1:2'},
    ['0.0.0.0, then an address'] = {instance({'0.0.0.0:1', '10.9.8.1:2'}),
        {'0.0.0.0:1', '10.9.8.1:2'}, '10.9.8.1:2'},
    ['localhost as ::1'] = {instance({'localhost:1'}), '[::1]:1', '127.0.0.1:1'},
    ['a bare port'] = {instance({'1'}), '0.0.0.0:1', '0.0.0.0:1', '127.0.0.1:1'},
    ['[::]'] = {instance({'[::]:1'}, '10.9.8.1:1'), '[::]:1', '[::]:1', '10.9.8.1:1'},
    ['IPv6 only'] = {instance({'[::1]:1', '[FD00::8]:2'}), {'[::1]:1', '[fd00::8]:2'},
        '[fd00::8]:2'},
    ['IPv6, then IPv4'] = {instance({'[fd00::8]:1', '10.9.8.1:2'}), {'[fd00::8]:1', '10.9.8.1:2'},
        '10.9.8.1:2'},
    ['[::] and an IPv6 peer address'] = {instance({'0.0.0.0:1', '[::]:1'}, '[fd00::8]:1'),
        {'0.0.0.0:1', '[::]:1'}, '[::]:1', '[fd00::8]:1'},
    ['a Unix socket for peers'] = {instance({'unix/:/a', '10.9.8.1:1'}, 'unix/:/a'),
        {'unix/:/a', '10.9.8.1:1'}, '10.9.8.1:1'},
    ['a proxy on its host'] = {instance({'127.0.0.1:1'}, '10.9.8.1:2'),
        '127.0.0.1:1', '10.9.8.1:2'},
    ['NAT'] = {instance({'127.0.0.1:1', '10.9.8.1:2'}, '10.1.1.1:3'),
        {'127.0.0.1:1', '10.9.8.1:2'}, '10.9.8.1:2', '10.1.1.1:3'},
    ['uri on 0.0.0.0'] = {instance({'10.9.8.1:1'}, nil, {uri = '0.0.0.0:2'}),
        '10.9.8.1:1', '0.0.0.0:2', '10.9.8.1:2'},
}) do
    t.case('an instance advertises what the others take as their seed: ' .. name, function()
        local config, listen, bound, advertised = unpack(row)
        boot({me = config}, listen)
        local s = reload(config.roles_cfg[NAME])
        t.eq({s.cfg.uri, s:self():uri()}, {bound, advertised or bound})
        role.stop()
        boot({other = config}, (advertised or bound):find('^%[') and '[fd00::8]:9' or '10.9.8.1:9')
        t.eq(reload({}).cfg.seeds, {advertised or bound})
    end)
end

t.case('a node that could not be reached at its address is refused', function()
    boot({me = instance({'127.0.0.1:1'}, '10.1.1.1:1')}, '127.0.0.1:1')
    t.raises('10.1.1.1:1 is not an address of this host', reload, {})
    boot({me = instance({'0.0.0.0:1'})}, '0.0.0.0:1')
    t.raises('set iproto.advertise.peer.uri', reload, {})
end)

t.case('a reload moves the node between 0.0.0.0 and an address on one port', function()
    boot({me = instance({'10.9.8.1:1'})}, '10.9.8.1:1')
    local s = reload({})
    for _, uri in ipairs({'0.0.0.0:1', '10.9.8.1:1', '0.0.0.0:1'}) do
        t.eq({reload({uri = uri}).cfg.uri, s:self():uri()}, {uri, '10.9.8.1:1'})
    end
    t.raises('overlay is fixed', reload, {overlay = true})
    t.eq({s.cfg.uri, s:self():uri()}, {'0.0.0.0:1', '10.9.8.1:1'})
    nodes.join(nodes.quiet({uri = '10.9.8.1:2'}), s)
end)

t.case("ack_timeout is the library's unless the config has one", function()
    boot()
    local warnings = record_warnings()
    t.eq({reload({}).cfg.ack_timeout, reload({}).cfg.ack_timeout, warnings()}, {nil, nil, ''})
    t.eq(reload({ack_timeout = 7}).cfg.ack_timeout, 7)
    t.eq(reload({}).cfg.ack_timeout, nil)
end)

for _, version in ipairs({'3.3.5', '3.4.0'}) do
    t.case('SIGTERM stops dependent roles once, and then leaves, as on ' .. version, function()
        local peer, uuid, process = nodes.lively(), nodes.uuid(), Process.start_server()
        process:call(function(tarantool, info, seed)
            package.loaded.metrics = require('support.metrics_mock')
            rawset(_G, '_TARANTOOL', tarantool)
            local names = {'swimring.role', 'support.voter_role'}
            require('support.config')({me = {roles = names}}, info)
            local base, voter = require(names[1]), require(names[2])
            if tarantool == '3.4.0' then
                box.ctl.on_shutdown(function() voter.stop() base.stop() end)
            end
            base.apply({seeds = {seed}})
            assert(base.instance():wait_joined(20))
            voter.apply({voters = {info.uuid}})
            assert(voter.election:wait_leader(20))
        end, version, {uuid = uuid, listen = nodes.uri()}, peer.cfg.uri)
        local member = t.wait('it is a member', function() return peer:member_by_uuid(uuid) end)
        process:signal('SIGTERM')
        t.eq(process:wait(), 0, process:log())
        t.wait('it has left', function() return member:status() == 'left' end)
        t.eq(select(2, process:log():gsub('the voter stops', '')), 1)
        t.contains(process:log(), 'the voter stops, and leads: true')
    end)
end

t.case('an instance that listens everywhere advertises its peer address', function()
    local port = nodes.port()
    local iproto = {advertise = {peer = {uri = '127.0.0.2:' .. port}}}
    boot({me = {iproto = iproto}}, {'unix/:/run/a.sock', '0.0.0.0:' .. port})
    t.eq(reload({}):self():uri(), '127.0.0.2:' .. port)
    local uri = nodes.uri()
    t.eq(reload({uri = uri}):self():uri(), uri)
end)

t.case('a reload keeps the node, and an option that is taken out loses its effect', function()
    boot()
    local s = reload({cluster = 'a', heartbeat_rate = 0.02, advertise_uri = '127.0.0.9:9'})
    t.eq(s:self():uri(), '127.0.0.9:9')
    assert(reload({ack_timeout = box.NULL}) == s)
    t.eq({s:self():uri(), s.cfg.heartbeat_rate}, {box.info.listen, nil})
    nodes.join(s, nodes.quiet({cluster = 'b'}))
end)

t.case('keys come from a file, which a reload reads again', function()
    boot()
    local peer = nodes.lively()
    local other = {algo = 'aes256', mode = 'gcm', key = ('\0'):rep(32)}
    assert(peer:set_codec(nodes.merge(other, {key = KEY, accept = {other}})))
    local right, wrong = 'AES256-GCM: ' .. KEY:hex():upper(), 'aes256-gcm:' .. other.key:hex()
    local path = key_file(wrong)
    local s = reload({key_file = path})
    assert(peer:probe_member(s:self():uri()))
    t.wait('the ping is refused', function() return next(s:stats().packets_unreadable or {}) end)
    assert(fio.rename(key_file('\xef\xbb\xbf' .. wrong .. '\r\n ' .. right .. '\r\n'), path))
    reload({key_file = path})
    assert(peer:probe_member(s:self():uri()))
    wait_for_status(s, peer:self():uuid(), 'alive')
    nodes.join(reload({}), nodes.quiet())
end)

t.case('a role that depends on it keeps its election, ring and router across a reload', function()
    boot()
    local s = reload({})
    local e = assert(s:election({voters = {box.info.uuid}, state_dir = fio.tempdir()}))
    local r, p = assert(e:ring('jobs')), assert(s:router())
    local fence = assert(r:lock(20))
    reload({heartbeat_rate = 0.5})
    t.eq({e:is_leader(), r:is_held(fence), p:owner('key'):uri()}, {true, true, box.info.listen})
    role.stop()
    t.eq({e:is_leader(), r:is_held(fence)}, {false, false})
end)

t.case('the role and the collector keep their node when package.loaded is cleared', function()
    boot()
    local s, collector = reload({}), require('swimring.metrics')
    package.loaded[NAME], package.loaded['swimring.metrics'] = nil, nil
    assert(require(NAME).instance() == s)
    assert(require('swimring.metrics') == collector)
end)

t.case('validate names what is wrong, and starts nothing', function()
    boot()
    for part, role_config in pairs({
        ['expected table in roles_cfg'] = 'yes',
        ['unknown option hartbeat'] = {hartbeat = 1},
        ['heartbeat_rate'] = {heartbeat_rate = -1},
        ['invalid uri'] = {uri = '127.0.0.1:70000'},
        ['comes from key_file'] = {codec = {algo = 'aes256', key = KEY}},
        ['/absent: No such file'] = {key_file = '/absent'},
        ['Is a directory'] = {key_file = fio.tempdir()},
        ['holds no key'] = {key_file = key_file('')},
        ['too large'] = {key_file = '/dev/zero'},
        ['line 2: expected a cipher and a key'] = {key_file = key_file('none\nsecret')},
        ['takes a key of 32 bytes'] = {key_file = key_file('aes256:abcd')},
        ['UTF-8'] = {key_file = key_file('\xff\xfen\0o\0n\0e\0')},
    }) do
        t.raises(part, role.validate, role_config)
        t.eq(role.instance(), nil)
    end
end)

t.case('an apply that fails changes nothing', function()
    boot(nil, 'unix/:/run/a.sock')
    t.raises('or uri in roles_cfg', reload, {})
    local taken, uri = nodes.quiet():self():uri(), nodes.uri()
    t.raises('bind', reload, {uri = taken})
    t.eq(role.instance(), nil)
    local s = reload({uri = uri, heartbeat_rate = 5})
    t.raises('bind', reload, {uri = taken})
    t.eq({s:self():uri(), s.cfg.heartbeat_rate}, {uri, 5})
end)

t.run()
