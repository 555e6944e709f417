-- The work of ring.c under Tarantool, with the same arguments and output.
local clock, fiber = require('clock'), require('fiber')
local e = dofile('bench/src/member.lua')

local SPAN, PATIENCE = 2, 30
local me, start = tonumber(arg[1]), tonumber(arg[3])
local r = assert(e:ring('bench'))

local function lock_once()
    local fence = assert(r:lock(PATIENCE))
    assert(r:unlock(fence))
    return fence
end

local function take_tickets(count)
    local last
    for _ = 1, count do last = assert(r:ticket(1, PATIENCE)) end
    return last
end

local function measure(phase, call, batch, only_hand_offs)
    while clock.time() < start do fiber.sleep(0.001) end
    local last, calls, waits, first = 0, 0, {}, clock.monotonic()
    local since = first
    while since < first + SPAN do
        local expected = last + batch
        last = call(batch)
        local finish = clock.monotonic()
        if calls > 0 and last ~= expected then waits[#waits + 1] = finish - since end
        calls, since = calls + batch, finish
    end
    local count = only_hand_offs and #waits or calls
    io.write(('%s rate %.0f\n'):format(phase, count / (since - first)))
    for _, wait in ipairs(waits) do io.write(('%s wait %.0f\n'):format(phase, wait * 1e6)) end
    start = start + SPAN + 0.25
end

while not (r:view() and #r:view().members == 3) do fiber.sleep(0.001) end
measure('locks', lock_once, 1, true)
measure('tickets', take_tickets, 64, false)
if me == 3 then measure('alone', take_tickets, 64, false) else fiber.sleep(SPAN + 1) end
io.flush()
os.exit(0)
