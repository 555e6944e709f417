-- Key routing under Tarantool, and the example that is built on it.
local fiber = require('fiber')
local nodes, t = require('support.nodes'), require('support.test')

local function seeded(seed, options)
    return nodes.lively(nodes.merge({seeds = seed and seed:self():uri()}, options))
end

local function name(s) return tostring(s:self():uuid()) end

local function wait_for_owners(routers, count)
    for _, p in ipairs(routers) do
        t.wait('the routers agree', function() return #p:owners('', 16, 20) == count end)
    end
end

-- Members that answer a routed call with their name, its key and its data.
local function cluster(size, options)
    local members, routers = {}, {}
    for i = 1, size do
        local s = seeded(members[1], options)
        members[i], routers[i] = s, assert(s:router())
        routers[i]:on_call(function(key, data) return {name(s), key, data} end)
    end
    wait_for_owners(routers, size)
    return members, routers
end

local function key_of(p, s)
    for n = 1, 100000 do
        if p:owner('key' .. n, 20):uuid() == s:self():uuid() then return 'key' .. n end
    end
    error('the member owns no key')
end

local function holds(ranges, id)
    for _, range in ipairs(ranges) do
        if range.first <= id and id <= range.last then return true end
    end
    return false
end

for mode, options in pairs({table = {}, overlay = {overlay = true}}) do
    t.case(mode .. ': every member names the same owners and reaches the first', function()
        local members, routers = cluster(4, options)
        for _, s in ipairs(members) do
            local key = key_of(routers[1], s)
            local second = routers[1]:owners(key, 2)[2]:uuid()
            for i, p in ipairs(routers) do
                t.eq({p:call(key, {7}, 20)}, {{name(s), key, {7}}, members[i] == s and 0 or 1})
                t.eq(p:owner(key):uri(), s:self():uri())
                t.eq(p:owners(key, 2)[2]:uuid(), second)
                t.eq(holds(p:ranges(), p:id(key)), members[i] == s)
            end
        end
    end)

    t.case(mode .. ': a slow trigger is told exactly which ids came and went', function()
        local a = seeded(nil, options)
        local p, owned = a:router(), {}
        p:on_change(function(gained, lost)
            for n = 1, 300 do
                local id = p:id('key' .. n)
                if holds(gained, id) then owned[n] = (owned[n] or 0) + 1 end
                if holds(lost, id) then owned[n] = owned[n] - 1 end
            end
            fiber.sleep(0.05)
        end)
        local function is_told()
            for n = 1, 300 do
                if (owned[n] or 0) ~= (p:owner('key' .. n) == a:self() and 1 or 0) then return end
            end
            return true
        end
        local others = {}
        for i = 1, 4 do others[i] = seeded(a, options):router() end
        wait_for_owners({p}, 5)
        t.wait('the joins are told', is_told)
        for i = 1, 3 do others[i]:close() end
        wait_for_owners({p}, 2)
        t.wait('the departures are told', is_told)
    end)

    t.case(mode .. ': a member with no points asks and calls at once', function()
        local members, routers = cluster(3, options)
        local key = key_of(routers[1], members[3])
        local p = seeded(members[1], options):router({points = 0})
        t.eq(p:owner(key, 20):uuid(), members[3]:self():uuid())
        t.eq(p:call(key, 'x', 20), {name(members[3]), key, 'x'})
        t.eq(p:ranges(), {})
    end)
end

t.case('owners are the objects of the member table, and are read without a yield', function()
    local members, routers = cluster(3)
    local key, has_yielded = key_of(routers[1], members[2]), false
    t.wait('the table is drained', function() return members[1]:size() == 3 end)
    fiber.new(function() has_yielded = true end)
    assert(rawequal(routers[1]:owner(key), members[1]:member_by_uuid(name(members[2]))))
    t.eq({#routers[1]:owners(key, 2 ^ 40), has_yielded}, {3, false})
end)

t.case('quit hands the keys over, and delete tells nobody', function()
    local members, routers = cluster(3, {heartbeat_rate = 3600, ack_timeout = 3600})
    local deleted = name(members[2])
    members[2]:delete()
    collectgarbage()
    members[3]:quit()
    wait_for_owners({routers[1]}, 2)
    t.sleep(0.1)
    local owners = routers[1]:owners('', 3)
    assert(tostring(owners[1]:uuid()) == deleted or tostring(owners[2]:uuid()) == deleted)
end)

t.case('points reach a member that is known only through a stock one', function()
    local options = {uri = nodes.uri(), uuid = nodes.uuid(), heartbeat_rate = 0.02}
    local stock = require('swim').new(options)
    t.defer(function() stock:delete() end)
    local a, b = seeded(stock), seeded(stock)
    local routers = {a:router({points = 10}), b:router({points = 1000})}
    wait_for_owners(routers, 2)
    local count = 0
    for n = 1, 1000 do
        t.eq(routers[1]:owner('key' .. n):uuid(), routers[2]:owner('key' .. n):uuid())
        if routers[1]:owner('key' .. n) == a:self() then count = count + 1 end
    end
    assert(count > 0 and count < 50 and a:size() == 3, count)
end)

t.case('failures and misuse name their cause', function()
    local s = nodes.lively()
    t.fails('IllegalParams', 'points must be from 0 to 4096', s:router({points = -1}))
    t.fails('IllegalParams', 'points must be from 0 to 4096', s:router({points = 65536}))
    t.fails('IllegalParams', 'overlay is fixed', s:cfg({overlay = true}))
    t.raises('unknown option pionts', s.router, s, {pionts = 1})
    t.raises('expected whole number points', s.router, s, {points = 1.5})
    local p = s:router({points = 0})
    t.fails('IllegalParams', 'already has an open router', s:router())
    t.fails('NoOwner', 'no live member has opened a router', p:owner('k'))
    t.fails('NoOwner', 'no live member has opened a router', p:call('k', 'x'))
    p:close()
    p:close()
    t.raises('the router is closed', p.owner, p, 'k')

    p = s:router()
    t.eq(p:id(''), '99aa06d3014798d86001c324468d497f')
    t.raises('expected string key', p.owner, p, 7)
    t.raises('first argument is not a router', p.owner, 'k')
    t.fails('IllegalParams', 'at least 1', p:owners('k', 0))
    t.fails('TooLarge', 'the key is too large', p:call(('k'):rep(1025), 'x'))
    t.fails('NoHandler', 'has no handler', p:call('k', 'x', 20))
    p:on_call(function() error('no luck') end)
    t.fails('HandlerFailed', 'no luck', p:call('k', 'x', 20))
    p:on_call(function() s:delete() end)
    t.fails('SwimError', 'deleted', p:call('k', 'x', 20))
    t.raises('the router is closed', p.call, p, 'k')

    local alone = nodes.lively({overlay = true, seeds = nodes.uri()})
    t.fails('TimedOut', 'the owner is not known yet', alone:router({points = 0}):owner('k', 0.05))
    t.fails('IllegalParams', 'overlay has none', alone:add_member({uuid = nodes.uuid(), uri = 1}))
    t.fails('IllegalParams', 'overlay has none', alone:election({voters = 'none'}))
end)

t.case('the example cache keeps two copies of each key as members join, leave and crash', function()
    local Cache, members, caches = dofile('examples/cache.lua'), {}, {}
    local function join(i)
        members[i] = seeded(members[1])
        caches[i] = Cache.new(members[i])
    end
    local function expect_all_placed(count)
        t.wait('each key is on its two owners alone', function()
            for i, cache in pairs(caches) do
                if #cache.router:owners('', 16) ~= count then return false end
                for n = 1, 100 do
                    local owners, me = cache.router:owners('key' .. n, 2), members[i]:self()
                    local is_owner = owners[1] == me or owners[2] == me
                    if is_owner ~= (cache.entries['key' .. n] ~= nil) then return false end
                end
            end
            return true
        end)
        for n = 1, 100 do t.eq({caches[1]:get('key' .. n)}, {{n}}) end
    end
    for i = 1, 3 do join(i) end
    wait_for_owners({caches[1].router, caches[2].router, caches[3].router}, 3)
    for n = 1, 100 do assert(caches[n % 3 + 1]:put('key' .. n, {n})) end
    t.eq({caches[2]:get('absent')}, {})
    expect_all_placed(3)
    join(4)
    join(5)
    expect_all_placed(5)
    assert(caches[2]:leave())
    t.eq(next(caches[2].entries), nil)
    members[2]:quit()
    caches[2] = nil
    expect_all_placed(4)
    members[3]:delete()
    caches[3] = nil
    expect_all_placed(3)
end)

t.run()
