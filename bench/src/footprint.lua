-- One of three members. Prints the private and shared KiB and the threads that it has gained, and
-- then the wake-ups and the microseconds of CPU of its idle process in a second.
-- Usage: footprint.lua nothing|stock|membership|everything NUMBER DIRECTORY
local clock, fiber, fio = require('clock'), require('fiber'), require('fio')

local kind, number = arg[1], tonumber(arg[2])
local SETTLING, SPAN, PATIENCE = 5, 5, 20

local function id(n) return ('00000000-0000-0000-0000-%012d'):format(n) end

---@return number
local function read(path, field)
    local file = assert(io.open(path))
    local value = file:read('*a'):match('\n' .. field .. ':%s*(%d+)')
    file:close()
    return tonumber(value)
end

local function sizes()
    collectgarbage()
    local status = '/proc/self/status'
    return {read(status, 'RssAnon'), read(status, 'RssFile'), read(status, 'Threads')}
end

local function wake_ups()
    local count = 0
    for _, status in ipairs(fio.glob('/proc/self/task/*/status')) do
        count = count + read(status, 'voluntary_ctxt_switches')
    end
    return count
end

local function open_everything(s)
    local function ignore() end
    assert(s:on_call(ignore))
    local dir = fio.pathjoin(arg[3], tostring(number))
    assert(fio.mkdir(dir))
    local e = assert(s:election({voters = {id(1), id(2), id(3)}, state_dir = dir}))
    local ring = assert(e:ring('tickets'))
    assert(ring:ticket(1, PATIENCE))
    assert(s:call(id(number % 3 + 1), 'hello', PATIENCE) == nil)
    local channel, map = assert(e:channel('news')), assert(e:map('settings'))
    local subscription = assert(channel:subscribe({on_message = ignore}))
    local watch = assert(map:watch('', ignore))
    assert(channel:publish('hello', PATIENCE))
    assert(map:put(id(number), 'here', {ephemeral = true, timeout = PATIENCE}))
    local grant = assert(e:lock('lock ' .. number, PATIENCE))
    return {e, ring, subscription, watch, grant, assert(s:router())}
end

local started, before, open = clock.monotonic(), sizes(), {}
if kind ~= 'nothing' then
    local module = require(kind == 'stock' and 'swim' or 'swimring')
    open.node = assert(module.new({uuid = id(number), uri = 3300 + number}))
    while open.node:size() < 3 do
        assert(open.node:probe_member(3300 + number % 3 + 1))
        fiber.sleep(0.1)
    end
    open.rest = kind == 'everything' and open_everything(open.node)
end
fiber.sleep(started + SETTLING - clock.monotonic())
local after, woken, cpu = sizes(), wake_ups(), clock.proc()
fiber.sleep(SPAN)
cpu, woken = clock.proc() - cpu, wake_ups() - woken
print(after[1] - before[1], after[2] - before[2], after[3] - before[3], woken / SPAN,
      math.floor(cpu * 1e6 / SPAN))
-- The others may still be measuring.
fiber.sleep(0.5)
os.exit(0)
