-- Channels and maps under Tarantool, and what only fibers bring.
local fiber = require('fiber')
local group, t = require('support.data_group'), require('support.test')
require('support.channel')
require('support.map')

t.case('many fibers publish, and one fiber runs the callbacks', function()
    local c, seen, runners = group():channel('news'), 0, {}
    assert(c:subscribe({on_message = function(_, position)
        runners[fiber.id()], seen = true, position == seen + 1 and position or seen
    end}))
    for _ = 1, 256 do
        fiber.create(function() for _ = 1, 20 do assert(c:publish('x')) end end)
    end
    t.wait('all have come in order', function() return seen == 256 * 20 end)
    local count = 0
    for _ in pairs(runners) do count = count + 1 end
    -- A fiber ends when it has been idle for a moment, as it may be on a loaded machine.
    assert(count <= 20, count)
end)

t.case('a long backlog lets other fibers run', function()
    local c, seen, seen_at_turn = group():channel('news'), 0, nil
    for _ = 1, 3000 do assert(c:start_publish('')) end
    assert(c:publish(''))
    assert(c:subscribe({from = 1, on_message = function()
        seen = seen + 1
        if seen == 1 then fiber.new(function() seen_at_turn = seen end) end
    end}))
    t.wait('all have come', function() return seen == 3001 end)
    assert(seen_at_turn <= 512, seen_at_turn)
end)

t.case('a subscription goes on when its fiber is cancelled', function()
    local c, seen, runner = group():channel('news'), {}, nil
    for i = 1, 3 do assert(c:publish(i)) end
    assert(c:subscribe({from = 1, on_message = function(n)
        runner = fiber.self()
        fiber.sleep(n == 1 and 3600 or 0)
        table.insert(seen, n)
    end}))
    t.wait('it is in the first', function() return runner end):cancel()
    t.wait('the rest have come', function() return #seen == 2 end)
    pcall(runner.cancel, runner)
    assert(c:publish(4))
    t.wait('so has the next', function() return #seen == 3 end)
    t.eq(seen, {2, 3, 4})
end)

t.case('a fiber that is cancelled in subscribe leaves no subscription', function()
    local c, seen = group():channel('news'), 0
    local function count() seen = seen + 1 end
    fiber.create(c.subscribe, c, {on_message = count}):cancel()
    assert(c:subscribe({on_message = count}) and c:publish('x'))
    t.wait('it has come', function() return seen > 0 end)
    t.sleep(0.02)
    t.eq(seen, 1)
end)

t.case('a start_ method does not yield', function()
    local e = group()
    local c, m, has_yielded = e:channel('news'), e:map('settings'), false
    fiber.new(function() has_yielded = true end)
    assert(c:start_publish('x') and m:start_put('a', 1) and m:watch('', tostring))
    assert(c:start_subscribe({on_message = tostring}))
    t.eq(has_yielded, false)
end)

t.run({at_once = 4})
