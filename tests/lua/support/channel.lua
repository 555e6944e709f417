-- Cases about channels, for both hosts.
local nodes, t = require('support.nodes'), require('support.test')
local group = require('support.data_group')

local function ignore() end

-- Returns the list of what the callbacks were given, and the subscription.
local function record(c, options, ...)
    local seen = {}
    options = nodes.merge(options)
    for _, name in ipairs({'on_message', 'on_error', ...}) do
        options[name] = function(a, b) table.insert(seen, {name, a, b}) end
    end
    return seen, assert(c:subscribe(options))
end

local function await(seen, count)
    t.wait(count .. ' callbacks have run', function() return #seen >= count end)
    return seen
end

-- Publishes `count` messages of 16 KiB, which is more than `keep = 0` keeps.
local function flood(c, count)
    for _ = 1, count - 1 do assert(c:start_publish(('x'):rep(16384))) end
    return assert(c:publish('last'))
end

t.case('subscribers get values in one order, with positions and senders', function()
    local voter, follower, all = group()
    local here, there, senders = voter:channel('news'), follower:channel('news'), {}
    t.eq({here:publish('old')}, {1})
    local late = record(there)
    local whole, sub = record(here, {from = 1})
    assert(there:subscribe({from = 1, on_message = function(_, position, sender)
        senders[position] = sender
    end}))
    t.eq({there:publish({id = 7}), here:publish(''), (there:publish(false))}, {2, 3, 4})
    t.eq(await(late, 3), {{'on_message', {id = 7}, 2}, {'on_message', '', 3},
                          {'on_message', false, 4}})
    t.eq(await(whole, 4), {{'on_message', 'old', 1}, unpack(late)})
    local first, second = all[1]:self():uuid(), all[2]:self():uuid()
    t.eq(await(senders, 4), {first, second, first, second})
    t.eq({sub:next_position(), sub:is_open()}, {5, true})
end)

t.case('start_ methods call back in order, and a failure is a result', function()
    local c, results, seen = select(2, group()):channel('news'), {}, {}
    local function note(result, err) table.insert(results, result or err.type) end
    local sub = assert(c:start_subscribe({on_message = function(n) table.insert(seen, n) end}))
    t.eq(sub:next_position(), nil)
    local expected = {}
    for i = 1, 2000 do expected[i] = assert(c:start_publish(i, nil, note)) and i end
    t.eq({await(results, 2000), await(seen, 2000)}, {expected, expected})
    sub:close()
    assert(c:start_checkpoint(5000, 'too far', 20, note))
    t.eq(await(results, 2001)[2001], 'IllegalParams')
    assert(c:start_delete(20, note))
    t.eq({await(results, 2002)[2002], (c:publish('again'))}, {true, 1})
end)

t.case('a newcomer gets the checkpoint, or a gap, or ends for want of on_gap', function()
    local voter, follower = group()
    local c, other = voter:channel('state', {keep = 0}), follower:channel('state')
    local last = flood(c, 40)
    assert(c:checkpoint(last, {sum = 40}) and c:publish('after'))
    t.eq(await(record(other, {from = 1}, 'on_checkpoint'), 2),
         {{'on_checkpoint', {sum = 40}, last}, {'on_message', 'after', last + 1}})

    local seen = await(record(other, {from = 1}, 'on_gap'), 2)
    t.eq({seen[1][1], seen[1][2], seen[2][1], seen[2][3]}, {'on_gap', 1, 'on_message', seen[1][3]})

    local ended, sub = record(other, {from = 1})
    t.fails('Gap', 'from 1 to ' .. seen[1][3] - 1, nil, await(ended, 1)[1][2])
    t.eq({#ended, sub:is_open(), sub:next_position()}, {1, false, 1})
end)

t.case('a subscription says why it has ended', function()
    local c = group():channel('news')
    local deleted, ahead = record(c), record(c, {from = 9})
    t.fails('IllegalParams', 'past the channel', nil, await(ahead, 1)[1][2])
    assert(c:delete())
    t.fails('ChannelDeleted', 'deleted', nil, await(deleted, 1)[1][2])
end)

t.case('a callback may fail, publish and close', function()
    local c, seen, sub = group():channel('news'), {}, nil
    for i = 1, 5 do assert(c:publish(i)) end
    local others = record(c, {from = 1})
    sub = assert(c:subscribe({from = 1, on_message = function(n)
        table.insert(seen, n)
        if n == 1 then error('on purpose') end
        if n == 2 then table.insert(seen, 'got ' .. c:publish(6)) end
        if n == 3 then sub:close() end
    end}))
    await(others, 6)
    t.wait('it is closed', function() return not sub:is_open() end)
    t.sleep(0.02)
    t.eq(seen, {1, 2, 'got 6', 3})
    sub:close()
end)

t.case('a slow callback holds one batch, and is told of what it missed', function()
    local voter, follower = group()
    local c, is_stuck, delivered, gaps = voter:channel('bulk', {keep = 0}), true, 0, 0
    local last
    local sub = assert(follower:channel('bulk'):subscribe({
        on_gap = function() gaps = gaps + 1 end,
        on_message = function()
            delivered = delivered + 1
            if not is_stuck then return end
            for _ = 1, 10 do last = flood(c, 100) end
            is_stuck = false
        end,
    }))
    assert(c:publish('first'))
    t.wait('it has caught up', function() return not is_stuck and sub:next_position() > last end)
    assert(gaps > 0 and delivered < 500, delivered)
end)

t.case('without a leader, calls time out', function()
    local s = nodes.lively()
    local c, failure = s:election({voters = {nodes.uuid()}}):channel('news'), nil
    t.fails('TimedOut', 'channel.publish', c:publish('x', 0.02))
    t.fails('TimedOut', 'no leader', c:subscribe({on_message = ignore, timeout = 0.02}))
    local sub = assert(c:start_subscribe({
        on_message = ignore, timeout = 0.02, on_error = function(err) failure = err end,
    }))
    t.fails('TimedOut', 'no leader', nil, t.wait('it fails', function() return failure end))
    t.eq(sub:is_open(), false)
end)

t.case('a write that the leader may have taken is unconfirmed', function()
    local voter, follower, all = group()
    local c = follower:channel('news')
    assert(voter:wait_leader(20) and c:publish('one'))
    all[1]:delete()
    t.fails('Unconfirmed', 'may have been applied', c:publish('two', 0.1))
end)

t.case('all ends with the election, or with the instance', function()
    local voter, follower, all = group()
    local c, other = voter:channel('news'), follower:channel('news')
    local sub, remote = select(2, record(c)), select(2, record(other))
    voter:close()
    all[2]:delete()
    t.eq({sub:is_open(), remote:is_open()}, {false, false})
    t.fails('SwimError', 'election is closed', c:publish('x'))
    t.fails('SwimError', 'election is closed', other:start_publish('x'))
    t.fails('SwimError', 'election is closed', c:subscribe({on_message = ignore}))
    t.fails('SwimError', 'election is closed', voter:channel('news'))
end)

t.case('an open subscription keeps its node alive, and a closed one does not', function()
    local voter, _, all = group()
    local held, seen = setmetatable({}, {__mode = 'v'}), {}
    local function subscribe()
        local s = assert(nodes.module.new({client = true, seeds = all[1].cfg.uri}))
        local c = s:election({voters = 'learn'}):channel('news')
        held.sub = c:subscribe({on_message = function(data) table.insert(seen, data) end})
    end
    subscribe()
    t.sleep(0.2)
    for _ = 1, 3 do collectgarbage() end
    assert(voter:channel('news'):publish('still there'))
    t.eq(await(seen, 1), {'still there'})
    held.node = held.sub._node
    held.sub:close()
    t.wait('it is collected', function() return collectgarbage() and not held.node end)
end)

t.case('bad arguments of channels are refused by name', function()
    local e = group()
    local c = e:channel('news')
    t.raises('expected string name', e.channel, e)
    t.raises('unknown option kept', e.channel, e, 'news', {kept = 1})
    t.raises('keep must be from 0', e.channel, e, 'news', {keep = -1})
    t.fails('IllegalParams', '1 to 128 bytes', e:channel(''))
    t.fails('TooLarge', 'keep', e:channel('news', {keep = 2 ^ 40}))
    local voteless = nodes.lively():election({voters = 'none'})
    t.fails('IllegalParams', 'stores nothing', voteless:channel('news'))
    t.raises('not a channel', c.publish, 'data')
    t.raises('expected number timeout', c.publish, c, 'x', {})
    t.raises('expected number timeout', c.start_publish, c, 'x', ignore)
    t.raises('expected function', c.start_publish, c, 'x', 1, 'callback')
    t.fails('TooLarge', '65537', c:publish(('x'):rep(65537)))
    t.fails('TooLarge', '65537', c:start_publish(('x'):rep(65537)))
    t.raises('expected whole number position', c.checkpoint, c, 1.5, 'state')
    t.raises('expected function on_message', c.subscribe, c, {})
    t.raises('unknown option on_mesage', c.subscribe, c, {on_mesage = ignore})
    t.raises('expected function', c.subscribe, c, {on_message = ignore, on_gap = true})
    t.fails('IllegalParams', 'start at 1', c:subscribe({on_message = ignore, from = 0}))
    t.raises('not a subscription', c:subscribe({on_message = ignore}).close)
    t.eq(c:publish('nothing came before'), 1)
end)
