-- The module beside a database: transactions, net.box and `box.error`.
local fiber, fio, net_box = require('fiber'), require('fio'), require('net.box')
local nodes, t = require('support.nodes'), require('support.test')

local dir = fio.tempdir()
box.cfg({memtx_dir = dir, wal_dir = dir, vinyl_dir = dir, wal_mode = 'none', listen = nodes.uri()})
box.schema.user.grant('guest', 'execute', 'universe')
local space = box.schema.space.create('t')
space:create_index('id')

local function write_and_return(key)
    box.begin()
    space:replace({key})
end

local function write_and_fail(key)
    write_and_return(key)
    error('a bug')
end

local function ring(s)
    local e = assert(s:election({voters = 'none', lease = 0.5}))
    return assert(e:ring('r')), e
end

for ending, write in pairs({fails = write_and_fail, returns = write_and_return}) do
    t.case(('a trigger that %s inside a transaction harms no other'):format(ending), function()
        local s = nodes.quiet()
        space:truncate()
        s:on_member_event(function() space:replace({1}) end)
        s:on_member_event(function() write(2) end)
        assert(s:set_payload(1))
        t.wait('the good write is there', function() return space:get(1) end)
        t.eq(space:count(), 1)
    end)
end

t.case('a handler that returns inside a transaction fails its call', function()
    local s = nodes.quiet()
    space:truncate()
    s:on_call(function()
        write_and_return(1)
        return 'saved'
    end)
    t.fails('HandlerFailed', 'inside a transaction', s:call(s:self():uuid(), 'x', 20))
    t.eq(space:count(), 0)
end)

t.case('a handler finds nothing that another left in its fiber', function()
    local s, replies = nodes.quiet(), fiber.channel(100)
    local traces = {
        function() fiber.self().storage.secret = 1 end,
        function() rawset(box.session.storage, 'secret', 1) end,
        function() box.session.su('guest') end,
        function() pcall(fiber.cancel, fiber.self()) end,
    }
    s:on_call(function(_, n)
        local is_fresh = pcall(fiber.testcancel) and box.session.effective_user() == 'admin' and
            not (fiber.self().storage.secret or box.session.storage.secret)
        if n % 5 == 0 then traces[n / 5 % #traces + 1]() end
        return is_fresh
    end)
    for n = 1, 100 do fiber.create(function() replies:put(s:call(s:self():uuid(), n, 20)) end) end
    for _ = 1, 100 do t.eq(replies:get(20), true) end
end)

t.case('a token handler that returns inside a transaction leaves the cargo alone', function()
    local r, cargoes = ring(nodes.quiet()), {}
    r:on_token(function(cargo)
        table.insert(cargoes, cargo)
        write_and_return(1)
        return 'saved'
    end)
    t.wait('it has had two turns', function() return cargoes[2] end)
    t.eq(cargoes[2], '')
end)

t.case('the calls that the manual does not list as yielding leave a transaction whole', function()
    local s = nodes.quiet()
    local r, e = ring(s)
    local p, fence = assert(s:router()), assert(r:lock(20))
    assert(p:owner('k', 20))
    space:truncate()
    box.atomic(function()
        space:replace({1})
        assert(s:cfg({heartbeat_rate = 100}) and s:set_payload(1) and s:stats())
        assert(s:remove_member(nodes.add(s):uuid()) and s:probe_member(nodes.uri()))
        assert(e:status() and e:leader() and e:is_leader() and r:view() and p:ranges())
        assert(r:is_held(fence) and r:set_cargo(fence, 'x') and r:cargo() and r:unlock(fence))
        p:close()
        r:close()
        e:close()
    end)
    t.eq(space:count(), 1)
end)

t.case('results can be returned over net.box', function()
    local s, event = nodes.quiet({generation = 7}), nil
    local r, e = ring(s)
    local p = assert(s:router())
    s:on_member_event(function(_, news) event = news end)
    assert(s:set_payload(1) and r:ticket(1, 20))
    t.wait('the event arrives', function() return event end)
    rawset(_G, 'results', {
        status = e:status(), e = e, member = s:self(), incarnation = s:self():incarnation(),
        view = r:view(), r = r, p = p, owners = p:owners('k', 2, 20), ranges = p:ranges(), s = s,
        cfg = s.cfg, stats = s:stats(), member_stats = s:self():stats(), event = event,
        err = select(2, s:call(nodes.uuid(), 'x')),
    })
    local connection = net_box.connect(box.info.listen)
    t.defer(function() connection:close() end)
    local got = connection:eval('return results')
    t.eq(got.incarnation, {generation = 7, version = tonumber(s:self():incarnation().version)})
    t.eq(got.member, {
        uuid = s:self():uuid(), uri = s.cfg.uri, status = 'alive', payload_size = 1,
        incarnation = got.incarnation,
    })
    t.eq({got.status.leader, got.e.leader, got.owners[1]}, {got.member, got.member, got.member})
    t.eq({got.view, got.r, got.ranges}, {r:view(), r:view(), p:ranges()})
    t.eq({got.s.uri, got.cfg.uri, got.event.is_new_payload}, {s.cfg.uri, s.cfg.uri, true})
    t.contains(got.err, 'no member has the UUID')
    t.eq(connection:eval('return results.e:status()').leader, got.member)
end)

t.case("a handler's box.error reaches the caller with its type, code and message", function()
    local s = nodes.quiet()
    local p = assert(s:router())
    space:replace({1})
    local _, duplicate = pcall(space.insert, space, {1})
    local custom = box.error.new({type = 'Mine (a, 1)', code = 77, reason = '100%s: no'})
    for _, err in ipairs({duplicate, custom}) do
        s:on_call(function() error(err) end)
        p:on_call(function() return nil, err end)
        for _, got in ipairs({
            select(2, s:call(s:self():uuid(), 'x', 20)), (select(2, p:call('k', 'x', 20))),
        }) do
            t.eq({got.type, got.code, got.message}, {err.type, err.code, err.message})
        end
    end
end)

t.case("a handler's own failed call does not say that the handler did not run", function()
    local s = nodes.quiet()
    s:on_call(function() return s:call(nodes.uuid(), 'x') end)
    local err = t.fails('HandlerFailed', 'no member has', s:call(s:self():uuid(), 'x', 20))
    t.eq(err.prev.type, 'UnknownMember')
end)

t.run()
