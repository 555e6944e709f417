-- Calls between members, under Tarantool.
local fiber, uuid = require('fiber'), require('uuid')
local Process, Remote = require('support.process'), require('support.remote')
local nodes, t = require('support.nodes'), require('support.test')

local function pair(handler)
    local a, b = nodes.lively(), nodes.lively()
    nodes.join(a, b)
    assert(b:on_call(handler))
    return a, b, b:self():uuid()
end

local function echo(_, data) return data end

t.case('strings and other values make the round trip', function()
    local a, _, to = pair(echo)
    local values = {'', 'a\0b', ('x'):rep(65536), '\xc1lua\1', '\xc1lua', 7, false, {a = {1, 2}}}
    for _, data in ipairs(values) do t.eq({a:call(to, data, 20)}, {data}) end
    local reply, err = a:call(tostring(to))
    assert(reply == nil and err == nil)
end)

t.case('a large call loses nothing on a path that needs IP fragments', function()
    local a, _, to = pair(echo)
    t.defer(function() os.execute('ip link set lo mtu 65536') end)
    t.eq(os.execute('ip link set lo mtu 1280'), 0)
    local data = ('x'):rep(65536)
    t.eq(a:call(to, data, 20), data)
    t.eq(a:stats().drops.send_failed, 0)
end)

t.case('the handler gets the caller, and may call it back', function()
    local a, b, to = pair()
    a:on_call(function(member, data) return data .. member:uri() end)
    b:on_call(function(member, data) return b:call(member:uuid(), data .. member:uri() .. ' ') end)
    t.eq(a:call(to, '>', 20), '>' .. a:self():uri() .. ' ' .. b:self():uri())
    t.eq(a:call(a:self():uuid(), '', 20), a:self():uri())
end)

t.case('a handler that yields holds up no other call', function()
    local waiting, all_in, replies = 0, fiber.cond(), fiber.channel(200)
    local a, _, to = pair(function(_, n)
        waiting = waiting + 1
        if waiting < 200 then all_in:wait() else all_in:broadcast() end
        return n * 2
    end)
    for n = 1, 200 do fiber.create(function() replies:put(a:call(to, n, 20) == n * 2) end) end
    for _ = 1, 200 do t.eq(replies:get(20), true) end
end)

t.case('each failure has its own type and names its cause', function()
    local a, b, to = pair()
    t.fails('UnknownMember', 'swim.call: no member has the UUID', a:call(uuid.new(), 'x', 20))
    t.fails('NoHandler', 'has no handler', a:call(to, 'x', 20))
    t.fails('TooLarge', '65537 bytes, and the limit is 65536', a:call(to, ('x'):rep(65537), 20))
    for handler, text in pairs({
        [function() error('no\nluck', 0) end] = 'the handler failed: no luck',
        [function() return nil, 'refused' end] = 'the handler failed: refused',
        [function() return print end] = 'function',
        [function() return ('x'):rep(65537) end] = 'the reply is too large',
    }) do
        b:on_call(handler)
        t.fails('HandlerFailed', text, a:call(to, 'x', 20))
    end
    b:on_call(function() fiber.sleep(60) end)
    t.fails('TimedOut', 'timed out', a:call(to, 'x', 0.05))
    -- Or the member that left might be dropped before the last call.
    assert(a:cfg({gc_mode = 'off'}))
    b:on_call(function() b:quit() end)
    t.fails('Interrupted', 'may have run', a:call(to, 'x', 20))
    t.fails('MemberDown', 'is dead or has left', a:call(to, 'x', 20))
end)

t.case('a full queue refuses at once', function()
    local a, data, refusal = nodes.quiet(), ('x'):rep(65536), nil
    local silent = nodes.add(a):uuid()
    for _ = 1, 300 do
        fiber.create(function() refusal = select(2, a:call(silent, data, 60)) end)
    end
    t.fails('Full', 'the send queue to this member is full', nil, refusal)
end)

t.case('a stock member is no target, and logs nothing', function()
    local a, stock = nodes.lively(), Remote.new(Remote.stock_process(), 'swim')
    assert(a:add_member({uuid = stock.uuid, uri = stock.uri}))
    t.fails('StockMember', "Tarantool's own swim module", a:call(stock.uuid, 'x', 20))
    t.fails('StockMember', "Tarantool's own swim module", a:call(stock.uuid, 'x', 20))
end)

t.case('misuse raises', function()
    local a, _, to = pair(echo)
    t.raises('swim:call: expected string UUID', a.call, a)
    t.raises('swim:call: expected number timeout', a.call, a, to, 'x', 'soon')
    t.raises('swim:on_call: expected function handler', a.on_call, a, 'name')
end)

t.case('cancelling a caller or deleting its instance ends the wait', function()
    local entered = fiber.channel(2)
    local a, _, to = pair(function()
        entered:put(true)
        fiber.sleep(60)
    end)
    local results = {}
    local function start(i)
        return fiber.create(function() results[i] = {pcall(a.call, a, to, 'x')} end)
    end
    local cancelled = start(1)
    start(2)
    assert(entered:get(20) and entered:get(20))
    cancelled:cancel()
    a:delete()
    t.wait('both end', function() return results[1] and results[2] end)
    t.contains(results[1][2], 'cancelled')
    t.contains(results[2][3], 'deleted')
end)

t.case('calls go on while two processes move from plain text to CBC to GCM', function()
    local options = {heartbeat_rate = 0.05, ack_timeout = 30}
    local all = Remote.form({Remote.new(Process.here, 'swimring', options),
                             Remote.new(Process.start(), 'swimring', options)})
    all[2].process:call(function(key)
        package.loaded[key].s:on_call(function(_, data) return data end)
    end, all[2].key)
    local s, made, is_done = package.loaded[all[1].key].s, 0, false
    local traffic = fiber.new(function()
        while not is_done do
            assert(s:call(all[2].uuid, made, 20) == made)
            made = made + 1
        end
    end)
    traffic:set_joinable(true)
    local old = {algo = 'none'}
    for _, mode in ipairs({'cbc', 'gcm'}) do
        local new = {algo = 'aes256', mode = mode, key = mode:sub(1, 1):rep(32)}
        for _, codec in ipairs({nodes.merge(old, {accept = {new}}),
                                nodes.merge(new, {accept = {old}}), new}) do
            for _, node in ipairs(all) do
                node:call('set_codec', codec)
                local before = made
                t.wait('calls succeed', function() return made > before + 20 end)
            end
        end
        old = new
    end
    is_done = true
    assert(traffic:join())
    t.eq(s:stats().calls_failed, 0)
    assert(s:stats().packets_opened['0:aes256-gcm'] > 20)
end)

t.run()
