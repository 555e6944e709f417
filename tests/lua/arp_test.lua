-- Datagrams that wait for ARP are charged to the socket that sent them.
local fiber = require('fiber')
local nodes, t = require('support.nodes'), require('support.test')

-- Nobody answers ARP on this subnet, and what waits for it is kept for minutes.
assert(os.execute([[ip link add lan type veth peer name lan-end && ip link set lan-end up &&
    for host in 1 2; do ip address add 10.9.8.$host/24 dev lan; done && ip link set lan up &&
    ip ntable change name arp_cache dev lan retrans 100000]]) == 0)

t.case('datagrams to absent hosts do not starve those to a live member', function()
    local function at(host) return nodes.lively({uri = ('10.9.8.%d:3301'):format(host)}) end
    local s, peer = at(1), at(2)
    peer:on_call(function(_, data) return data end)
    assert(s:set_payload_raw(('x'):rep(1200)) and s:probe_member(peer.cfg.uri))
    t.wait('they have met', function() return s:size() == 2 end)
    -- Each ping carries the payload, so this is more than the largest send buffer holds.
    while s:stats().bytes_sent < 6 * 2^20 do
        for host = 100, 199 do assert(s:probe_member(('10.9.8.%d:3301'):format(host))) end
        fiber.sleep(0.005)
    end
    t.eq({s:call(peer:self():uuid(), 'echo', 10)}, {'echo'})
    t.eq(s:stats().drops.send_failed, 0)
end)

t.run()
