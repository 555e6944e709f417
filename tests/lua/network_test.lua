-- What depends on interfaces and on the resolver. The namespace has a subnet of its own.
local fiber, fio, socket = require('fiber'), require('fio'), require('socket')
local nodes, t = require('support.nodes'), require('support.test')
local Process = require('support.process')

assert(os.execute([[ip link add lan type veth peer name lan-end && ip link set lan-end up &&
    for host in 1 2 3; do ip address add 10.9.8.$host/24 broadcast + dev lan; done &&
    ip link set lan up]]) == 0)

t.case('nodes that are bound to one address hear a broadcast on their subnet', function()
    local port = nodes.port()
    local function at(host) return nodes.quiet({uri = ('10.9.8.%d:%d'):format(host, port)}) end
    local all = {at(1), at(2), at(3)}
    assert(all[1]:broadcast())
    for _, s in ipairs(all) do t.wait('all have met', function() return s:size() == 3 end) end
end)

t.case('a node on 0.0.0.0 hears a broadcast', function()
    local port = nodes.port()
    local s = nodes.quiet({uri = '0.0.0.0:' .. port, advertise_uri = '10.9.8.1:' .. port})
    assert(nodes.quiet({uri = '10.9.8.2:' .. nodes.port()}):broadcast(port))
    t.wait('it has met the caller', function() return s:size() == 2 end)
end)

t.case('a resolver that hangs holds up no ack and no other seed', function()
    local dir, name_server = fio.tempdir(), socket('AF_INET', 'SOCK_DGRAM', 'udp')
    t.defer(function() fio.rmtree(dir) end)
    assert(name_server:bind('127.0.0.1', 53))
    local conf = assert(io.open(dir .. '/conf', 'w'))
    conf:write('nameserver 127.0.0.1\noptions timeout:30 attempts:5\n')
    conf:close()
    local seed, uri = nodes.lively(), nodes.uri()
    local script = ([[
        local s = require('swimring').new({uuid = %q, uri = %q, seeds = {'db.test:1', %q}})
        repeat require('swimring').poll(1) until s:size() == 3
    ]]):format(nodes.uuid(), uri, seed.cfg.uri)
    local mount = ('mount --bind %s/conf /etc/resolv.conf'):format(dir)
    local host = ("unshare --mount sh -c '%s && exec luajit $0'"):format(mount)
    fiber.create(function()
        assert(name_server:readable(20))
        t.wait('it joins the other seed', function() return seed:size() == 2 end)
        nodes.module.new({uri = nodes.uri(), uuid = nodes.uuid(), seeds = uri}):wait_joined(20)
    end)
    t.eq(Process.run(script, host).exit_code, 0)
    t.contains(name_server:recv(512), '\2db\4test')
end)

t.run()
