-- What code reloaders do to a running module: load it again, and cancel its fibers.
local fiber = require('fiber')
local Process = require('support.process')
local nodes, t = require('support.nodes'), require('support.test')
require('support.reload')

local function cancel(name)
    local count = 0
    for id, info in pairs(fiber.info({bt = false})) do
        if info.name == name then
            fiber.kill(id)
            count = count + 1
        end
    end
    t.eq(count, 1, 'the number of fibers named ' .. name)
end

t.case('calls go on after the fiber of the module is cancelled', function()
    local s, replies = nodes.quiet(), {}
    s:on_call(function(_, n) return n end)
    for n = 1, 3 do
        -- The first time it has not even started.
        cancel('swimring')
        fiber.create(function() replies[n] = s:call(s:self():uuid(), n, 20) end)
        t.wait('the call returns', function() return replies[n] == n end)
    end
end)

t.case('a cancelled trigger takes no other trigger or event with it', function()
    local s, is_asleep, seen = nodes.quiet(), false, {}
    s:on_member_event(function(member)
        fiber.sleep(0)
        table.insert(seen, member)
    end)
    s:on_member_event(function()
        if is_asleep then return end
        is_asleep = true
        fiber.sleep(100)
    end)
    local added = {nodes.add(s), nodes.add(s)}
    t.wait('the trigger sleeps', function() return is_asleep end)
    cancel('SWIM event handler')
    t.wait('both events arrive', function() return #seen == 2 end)
    t.eq(seen, added)
end)

t.case('a cancelled token handler gives the token back, and runs again', function()
    local r, turns = assert(nodes.quiet():election({voters = 'none', lease = 0.5})):ring('r'), 0
    r:on_token(function()
        turns = turns + 1
        if turns == 1 then fiber.sleep(100) end
    end)
    t.wait('the handler sleeps', function() return turns == 1 end)
    cancel('swimring token handler')
    t.wait('it runs again', function() return turns > 1 end)
end)

t.case("the module's fiber does not hold up a shutdown that cancels it", function()
    local process = Process.run([[
        box.cfg({wal_mode = 'none'})
        local s = require('swimring').new({uri = 0, uuid = require('uuid').str()})
        s:on_member_event(function() require('fiber').sleep(100) end)
        s:set_payload(1)
        require('fiber').sleep(0.01)
        os.exit(0)
    ]])
    t.eq(process.exit_code, 0, process:log())
end)

t.run()
