-- The role, under a mock of what Tarantool 3 documents: `config:instances()`, `config:get()`,
-- `box.info`, and the order in which a role's functions are called. The nodes are real.
local fio = require('fio')
local scrape = require('support.metrics')
local nodes, t = require('support.nodes'), require('support.test')
local role = require('swimring.role')

local NAME, KEY = 'swimring.role', ('k'):rep(32)
local instances

package.loaded.config = {
    instances = function()
        local all = {}
        for name in pairs(instances) do all[name] = {instance_name = name} end
        return all
    end,
    get = function(_, path, options)
        local value = instances[options.instance]
        for field in path:gmatch('[^.]+') do value = value and value[field] end
        return value
    end,
}

-- Makes this process the instance `me` of a cluster, and returns its iproto address.
local function boot(others, listen)
    rawset(box, 'info', {name = 'me', uuid = nodes.uuid(), listen = listen or nodes.uri()})
    instances = nodes.merge({me = {roles = {NAME}}}, others)
    t.defer(role.stop)
    return box.info.listen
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
    t.eq(scrape()['swimring_members{node="role",status="alive"}'], 2)
    -- The entry of a member that left is soon dropped, but its object keeps the status.
    local member = peer:member_by_uuid(box.info.uuid)
    role.stop()
    t.eq(role.instance(), nil)
    t.wait('it has left', function() return member:status() == 'left' end)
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
    t.eq({s:self():uri(), s.cfg.heartbeat_rate}, {box.info.listen, 1})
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
    t.raises('set uri', reload, {})
    local taken, uri = nodes.quiet():self():uri(), nodes.uri()
    t.raises('bind', reload, {uri = taken})
    t.eq(role.instance(), nil)
    local s = reload({uri = uri, heartbeat_rate = 5})
    t.raises('bind', reload, {uri = taken})
    t.eq({s:self():uri(), s.cfg.heartbeat_rate}, {uri, 5})
end)

t.run()
