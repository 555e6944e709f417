-- The work of ordered.c under Tarantool, with a fiber for each caller. A publish ends when the call
-- returns, and the subscription must keep up.
local clock, fiber = require('clock'), require('fiber')
local e = dofile('bench/src/member.lua')

local SPAN, PATIENCE, MOST_WAITS = tonumber(os.getenv('SPAN')), 30, 2 ^ 16
local me, start = arg[1], tonumber(arg[3])
local channel, map = assert(e:channel('bench')), assert(e:map('bench'))
local options = {timeout = PATIENCE}
local last_read, last_published, watched, changed = 0, 0, 0, fiber.cond()
assert(channel:subscribe({on_message = function(_, position) last_read = position end}))

-- Each returns when its timed part began, if that was not at its start.
local operations = {
    publish = function(_, data) last_published = assert(channel:publish(data, PATIENCE)) end,
    put = function(key, data) assert(map:put(key, data, options)) end,
    get = function(key) assert(map:get(key, PATIENCE)) end,
    list = function(key) assert(map:list(key, PATIENCE)) end,
    watch = function(key, data)
        local version = assert(map:put(key, data, options))
        while watched < version do assert(changed:wait(PATIENCE)) end
    end,
    delete = function(key, data)
        assert(map:put(key, data, options))
        local since = clock.monotonic()
        assert(map:delete(key, options))
        return since
    end,
    checkpoint = function(_, data)
        local position = assert(channel:publish('', PATIENCE))
        local since = clock.monotonic()
        assert(channel:checkpoint(position, data, PATIENCE))
        return since
    end,
}

local function key_of(caller) return ('key-%s-%03d'):format(me, caller) end

local function note_change(_, _, version)
    watched = version
    changed:signal()
end

for phase, name, size, window in os.getenv('PHASES'):gmatch('((%a+)-(%d+)-(%d+))') do
    -- MessagePack puts up to 5 bytes before a string.
    local data, operation = ('x'):rep(math.min(size, 2 ^ 16 - 5)), operations[name]
    while clock.time() < start do fiber.sleep(0.001) end
    local finish, waits, done = clock.monotonic() + SPAN, {}, 0
    local ended = fiber.channel(tonumber(window))
    if window == '1' then operations.put(key_of(1), data) end
    local watch = name == 'watch' and assert(map:watch(key_of(1), note_change))
    if (name == 'get' or name == 'list') and e:is_leader() then window = 0 end
    for caller = 1, window do
        fiber.create(function()
            local key, since = key_of(caller), clock.monotonic()
            while since < finish do
                since = operation(key, data) or since
                local now = clock.monotonic()
                waits[done % MOST_WAITS + 1], done, since = now - since, done + 1, now
            end
            ended:put(true)
        end)
    end
    for _ = 1, window do assert(ended:get(SPAN + PATIENCE)) end
    while last_read < last_published do fiber.sleep(0.001) end
    print(('%s rate %.0f'):format(phase, done / (clock.monotonic() - finish + SPAN)))
    for at = 1, #waits, 1 + math.floor(#waits / 4096) do
        print(('%s wait %.0f'):format(phase, waits[at] * 1e6))
    end
    if watch then watch:close() end
    start = start + SPAN * 1.25
end
-- The others may still need this voter, and a leader that makes no reads is here early.
while clock.time() < start do fiber.sleep(0.01) end
fiber.sleep(1)
os.exit(0)
