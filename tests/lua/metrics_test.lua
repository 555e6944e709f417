-- The collector, against Tarantool 3's `metrics` module, or else a mock of it.
local scrape = require('support.metrics')
local nodes, t = require('support.nodes'), require('support.test')
local watch = require('swimring.metrics').watch

t.case('counters and gauges are exported with their labels, and follow the node', function()
    local a, b = nodes.quiet(), nodes.quiet()
    watch(a)
    t.eq(scrape()['swimring_members{node="default",status="alive"}'], 1)
    nodes.join(a, b)
    t.eq(scrape()['swimring_members{node="default",status="alive"}'], 2)
    assert(b:on_call(function() return 1 end))
    for count = 1, 2 do
        assert(a:call(b:self():uuid(), 'x', 20))
        t.eq(scrape()['swimring_calls_made_total{node="default"}'], count)
        t.eq(scrape()['swimring_calls_made_total{node="default"}'], count, 'a second scrape')
    end
end)

t.case('instances are told apart by name, and their series end with them', function()
    local a, b = nodes.quiet(), nodes.quiet()
    nodes.add(b)
    watch(a, 'a')
    watch(b, 'b')
    t.eq(scrape()['swimring_members{node="a",status="alive"}'], 1)
    t.eq(scrape()['swimring_members{node="b",status="alive"}'], 2)
    a:delete()
    t.eq(scrape()['swimring_members{node="a",status="alive"}'], nil)
    b:quit()
    t.eq(scrape(), {})
end)

t.case('the election, the ring and the router have their series while they are open', function()
    local s = nodes.quiet()
    watch(s)
    local e = assert(s:election({name = 'main', voters = 'none'}))
    assert(assert(e:ring('jobs')):ticket(1, 20))
    local p = assert(s:router())
    assert(p:owner('key'))
    local leads = 'swimring_election_is_leader{election="main",node="default"}'
    local series = scrape()
    t.eq({series[leads], series['swimring_rings_open{node="default"}'],
          series['swimring_router_owners{node="default"}']}, {1, 1, 1})
    e:close()
    t.wait('the series ends', function() return scrape()[leads] == nil end)
end)

t.case('watching does not keep an instance running', function()
    watch(assert(nodes.module.new({uri = nodes.uri(), uuid = nodes.uuid()})))
    t.wait('the instance is collected', function()
        collectgarbage()
        return next(scrape()) == nil
    end)
end)

t.case('misuse raises', function()
    t.raises('not a SWIM instance', watch, {})
    t.raises('not configured', watch, nodes.new())
    t.raises('name must consist of', watch, nodes.quiet(), 'a"} 1\n')
end)

t.run()
