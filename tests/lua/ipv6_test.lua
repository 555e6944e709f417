-- IPv6 members, alone and beside Tarantool's own.
local fiber, swim = require('fiber'), require('swim')
local nodes, t = require('support.nodes'), require('support.test')

local function ipv6_uri() return '[::1]:' .. nodes.port() end

local function expect_listed(s, other, payload)
    t.wait('it is listed', function()
        local member = s:member_by_uuid(other:self():uuid())
        return member and member:uri() == other:self():uri() and member:payload() == payload
    end)
end

t.case('members on ::1 join through a seed as people type it', function()
    local port = nodes.port()
    local first = nodes.lively({uri = '[::1]:' .. port})
    assert(first:set_payload('first'))
    local second = nodes.lively({uri = ipv6_uri(), seeds = (' [0:0::01]:%d\n'):format(port)})
    expect_listed(second, first, 'first')
    t.eq(first:self():uri(), '[::1]:' .. port)
    t.contains(tostring(select(2, first:cfg({seeds = '[fe80::1%lo]:1'}))), 'link-local')
end)

for _, codec in ipairs({{algo = 'none'}, {algo = 'aes128', key = ('k'):rep(16)}}) do
    t.case('a stock member never hears of IPv6 members: ' .. codec.algo, function()
        local stock = swim.new({uri = nodes.uri(), uuid = nodes.uuid(), heartbeat_rate = 0.02})
        t.defer(function() stock:delete() end)
        local function on_both_families(host)
            local port = nodes.port()
            return nodes.lively({uri = '[::]:' .. port, advertise_uri = host .. ':' .. port})
        end
        local dual_stack, ipv6 = on_both_families('127.0.0.1'), on_both_families('[::1]')
        for i, s in ipairs({stock, dual_stack, ipv6}) do
            assert(s:set_codec(codec))
            assert(s:set_payload(i))
        end
        assert(dual_stack:cfg({seeds = stock:self():uri()}))
        assert(ipv6:cfg({seeds = {stock:self():uri(), dual_stack:self():uri()}}))
        expect_listed(dual_stack, stock, 1)
        expect_listed(dual_stack, ipv6, 3)
        expect_listed(ipv6, dual_stack, 2)
        -- Updates of both kinds of member share a batch.
        assert(ipv6:set_payload(30))
        assert(dual_stack:set_payload(20))
        expect_listed(stock, dual_stack, 20)
        expect_listed(dual_stack, ipv6, 30)
        fiber.sleep(0.5)
        t.eq({stock:size(), dual_stack:size(), ipv6:size()}, {2, 3, 2})
    end)
end

t.run()
