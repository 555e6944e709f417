-- The work of locks.c under Tarantool, with the same arguments and output.
local clock, fiber = require('clock'), require('fiber')
local e = dofile('bench/src/member.lua')

local SPAN, PATIENCE = 2, 30
local me, start = tonumber(arg[1]), tonumber(arg[3])

local count = 0
for _, callers in ipairs({1, 256}) do
    while clock.time() < start do fiber.sleep(0.001) end
    local waits, first, ended = {}, clock.monotonic(), fiber.channel(callers)
    for _ = 1, callers do
        fiber.create(function()
            while clock.monotonic() < first + SPAN do
                local since = clock.monotonic()
                count = count + 1
                assert(assert(e:lock(('order-%d-%d'):format(me, count), PATIENCE)):unlock())
                table.insert(waits, clock.monotonic() - since)
            end
            ended:put(true)
        end)
    end
    for _ = 1, callers do assert(ended:get(PATIENCE)) end
    print(('fresh-%d rate %.0f'):format(callers, #waits / (clock.monotonic() - first)))
    for _, wait in ipairs(waits) do print(('fresh-%d wait %.0f'):format(callers, wait * 1e6)) end
    start = start + SPAN + 0.5
end
-- The others may still need this voter.
fiber.sleep(1)
os.exit(0)
