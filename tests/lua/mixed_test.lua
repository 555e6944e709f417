-- Cases from the field that involve stock nodes or the kernel.
local clock = require('clock')
local Process, Remote = require('support.process'), require('support.remote')
local firewall, nodes = require('support.firewall'), require('support.nodes')
local t = require('support.test')

local BEAT = 0.2
local WATCHFUL = {heartbeat_rate = BEAT, ack_timeout = BEAT}
-- Stock's own failure detection stalls on these timers, as it does on the default ones.
local TRUSTING = {heartbeat_rate = BEAT, ack_timeout = 60}

local function ours(...) return Remote.new(Process.here, 'swimring', nodes.merge(...)) end

local function several(count, start)
    local all = {}
    for i = 1, count do all[i] = start(i) end
    return all
end

-- Stock nodes at the even places.
local function half_stock(count, options, payload_of)
    local process = Remote.stock_process()
    return Remote.form(several(count, function(i)
        local cfg = nodes.merge(options, {payload = payload_of and payload_of(i)})
        return i % 2 == 0 and Remote.new(process, 'swim', cfg) or ours(cfg)
    end))
end

local function each_pair(all, check)
    for i, node in ipairs(all) do
        for j, other in ipairs(all) do check(node, other, i, j) end
    end
end

local function never(status)
    return function(node, other)
        t.eq(node:history(other)[status], nil, ('%s: %s %s'):format(node.uri, other.uri, status))
    end
end

t.case('half stock, default timers: every payload arrives, and a crash in 5 heartbeats', function()
    local function payload_of(i) return ('%10d'):format(i):rep(10) end
    local all = half_stock(10, {}, payload_of)
    each_pair(all, function(node, other, _, j) node:expect(other, {payload = payload_of(j)}) end)
    local victim = table.remove(all, 4)
    victim:call('delete')
    local since = clock.monotonic()
    for _, node in ipairs(all) do
        local heartbeats = node:expect_report(victim, 'dead') - since
        assert(heartbeats <= 5, ('%s took %.1f heartbeats'):format(node.uri, heartbeats))
    end
end)

t.case('a split of 4 and 3 with stock nodes on both sides heals', function()
    local process = Remote.stock_process()
    local codec = {algo = 'aes128', key = ('k'):rep(16)}
    local all = Remote.form(several(7, function(i)
        local uri = (i <= 4 and '127.0.1.1:' or '127.0.2.1:') .. nodes.port()
        local cfg = {uri = uri, codec = codec, heartbeat_rate = BEAT, ack_timeout = BEAT * 0.75}
        return i % 3 == 0 and Remote.new(process, 'swim', cfg) or ours(cfg)
    end))
    local heal = firewall.cut('127.0.1.1', '127.0.2.1')
    for i, node in ipairs(all) do
        local side = i <= 4 and 4 or 3
        t.wait('the far side is gone', function() return node:call('size') == side end)
    end
    heal()
    Remote.converge(all)
    each_pair({unpack(all, 1, 4)}, never('dead'))
    each_pair({unpack(all, 5, 7)}, never('dead'))
end)

for _, module in ipairs({'swim', 'swimring'}) do
    t.case(('members join a late %s seed, and again when it restarts'):format(module), function()
        local process, seed = Process.start(), {uri = nodes.uri(), uuid = nodes.uuid()}
        local all = several(4, function() return ours(TRUSTING, {seeds = {seed.uri}}) end)
        t.sleep(10 * BEAT)
        for _ = 1, 2 do
            all[5] = Remote.new(process, module, nodes.merge(TRUSTING, seed))
            Remote.converge(all)
            all[5]:call('delete')
            for i = 1, 4 do all[i]:expect_report(seed, 'dead') end
        end
    end)
end

t.case('a member that can send but not receive gets nobody else declared dead', function()
    local all = half_stock(8, TRUSTING)
    local deaf = ours(WATCHFUL)
    deaf:add(all[1])
    for _, node in ipairs(all) do deaf:expect(node) end
    firewall.drop('udp dport ' .. deaf.uri:match('%d+$'))
    t.sleep(40 * BEAT)
    each_pair(all, never('dead'))
end)

t.case('one cut link among seven, with stock proxies, raises no suspicion', function()
    local all = half_stock(5, TRUSTING)
    for _, ip in ipairs({'127.0.3.1', '127.0.4.1'}) do
        table.insert(all, ours({uri = ip .. ':' .. nodes.port(), heartbeat_rate = BEAT,
                                ack_timeout = 2 * BEAT}))
    end
    Remote.form({all[1], all[6], all[7]})
    Remote.converge(all)
    firewall.cut('127.0.3.1', '127.0.4.1')
    t.sleep(40 * BEAT)
    each_pair(all, never('suspected'))
    each_pair(all, never('dead'))
end)

t.case('a member that is stopped and resumed gets nobody else declared dead', function()
    local all, process = half_stock(4, TRUSTING), Process.start()
    local sleeper = Remote.new(process, 'swimring', {heartbeat_rate = 0.05, ack_timeout = 0.2})
    sleeper:add(all[1])
    for _, node in ipairs(all) do sleeper:expect(node) end
    for _ = 1, 3 do
        process:signal('SIGSTOP')
        t.sleep(1.5)
        process:signal('SIGCONT')
        t.sleep(0.3)
    end
    for _, node in ipairs(all) do never('dead')(sleeper, node) end
    each_pair(all, never('dead'))
end)

for _, generation in ipairs({100, 1}) do
    for place, moves in pairs({['its old address'] = false, ['a new address'] = true}) do
        t.case(('a restart from generation 100 to %d at %s spreads its payload')
            :format(generation, place), function()
            local all, old = half_stock(4, TRUSTING), ours({generation = 100, payload = 'old'})
            old:add(all[1])
            for _, node in ipairs(all) do node:expect(old, {payload = 'old'}) end
            old:call('delete')
            local new = ours(TRUSTING, {
                uuid = old.uuid, uri = moves and nodes.uri() or old.uri, generation = generation,
                payload = 'new', seeds = {all[2].uri},
            })
            for _, node in ipairs(all) do
                node:expect(new, {payload = 'new', status = 'alive', uri = new.uri})
            end
        end)
    end
end

t.case('everyone sets 1,200 bytes as one member dies', function()
    local function payload_of(i) return ('%d'):format(i):rep(1200):sub(1, 1200) end
    local all = half_stock(8, TRUSTING)
    local victim = table.remove(all)
    victim:call('delete')
    for i, node in ipairs(all) do node:call('set_payload_raw', payload_of(i)) end
    for _, node in ipairs(all) do node:expect_report(victim, 'dead') end
    each_pair(all, function(node, other, _, j) node:expect(other, {payload = payload_of(j)}) end)
end)

t.case("a node of another cluster at a dead member's address fuses nothing", function()
    local function cluster(name)
        return Remote.form(several(3, function() return ours(WATCHFUL, {cluster = name}) end))
    end
    local orders, billing = cluster('orders'), cluster('billing')
    local dead = table.remove(orders)
    dead:call('delete')
    table.insert(billing, ours(WATCHFUL, {cluster = 'billing', uri = dead.uri}))
    Remote.form({billing[1], billing[4]})
    for _, node in ipairs(orders) do node:expect_report(dead, 'dead') end
    t.sleep(20 * BEAT)
    for _, a in ipairs(orders) do
        for _, b in ipairs(billing) do t.eq({a:history(b), b:history(a)}, {{}, {}}) end
    end
end)

t.case("a stock node with no key at a lost member's address is not drawn in", function()
    local process = Remote.stock_process()
    local node, lost = ours(WATCHFUL), Remote.new(process, 'swim', TRUSTING)
    Remote.form({node, lost})
    lost:call('delete')
    t.wait('it is dropped', function() return node:call('size') == 1 end)
    local stranger = Remote.new(process, 'swim', nodes.merge(TRUSTING, {uri = lost.uri}))
    t.sleep(20 * BEAT)
    t.eq({node:call('size'), stranger:call('size')}, {1, 1})
end)

t.run({at_once = 16})
