-- Caches that drop a key when the database changes it, and drop all if they have missed a change.
--
--   tarantool examples/cache_invalidation.lua db &
--   for i in 1 2; do tarantool examples/cache_invalidation.lua $i & done
--
-- Write to the space `users` on port 3320, and call `get(id)` on port 3321 or 3322. Stop a cache
-- with SIGSTOP, and write more keys than the channel keeps. After SIGCONT it logs the gap.
local fiber, fio, log = require('fiber'), require('fio'), require('log')
local net_box, swimring = require('net.box'), require('swimring')

local DB_PORT, KEEP, TIMEOUT = 3320, 64 * 1024, 5
local EVERYTHING = '*'

local number = arg[1] == 'db' and 0 or tonumber(arg[1])
assert(number, 'usage: tarantool cache_invalidation.lua db | NUMBER')
local name = 'invalidation-' .. arg[1]

local function check(result, err) return result or error(err) end

assert(fio.mktree(name))
box.cfg({work_dir = name})

-- The database is the only voter: while it is down, nothing changes.
local s = check(swimring.new({
    uuid = swimring.uuid_of(name), uri = DB_PORT + number, seeds = DB_PORT,
}))
local election = check(s:election({
    voters = {swimring.uuid_of('invalidation-db')}, state_dir = number == 0 and 'votes' or nil,
}))
local changes = check(election:channel('users', {keep = KEEP}))

local function run_database()
    box.once('schema', function()
        box.schema.space.create('users'):create_index('id')
        box.schema.user.grant('guest', 'read,write', 'space', 'users')
    end)
    -- A crash may have come between a commit and its message.
    check(changes:publish(EVERYTHING))
    local has_failed = false
    local function note_result(ok) has_failed = has_failed or not ok end
    box.space.users:on_replace(function(old, new)
        -- A trigger must not yield, and `start_publish` does not.
        box.on_commit(function()
            note_result(changes:start_publish((new or old)[1], nil, note_result))
        end)
    end)
    -- One message stands for all that could not be published.
    fiber.create(function()
        while true do
            fiber.sleep(1)
            if has_failed then
                has_failed = false
                note_result(changes:publish(EVERYTHING))
            end
        end
    end)
end

local function run_cache()
    local db = net_box.connect(DB_PORT, {reconnect_after = 0.1})
    local cache = {}
    check(changes:subscribe({
        on_message = function(id)
            if id == EVERYTHING then cache = {} else cache[id] = nil end
        end,
        on_gap = function(first_lost, next_position)
            log.warn('missed %d changes, so the cache is flushed', next_position - first_lost)
            cache = {}
        end,
        on_error = function(err)
            log.error('the cache can no longer be kept fresh: %s', err)
            os.exit(1)
        end,
    }))

    -- Returns the user, and whether it came from the cache.
    rawset(_G, 'get', function(id)
        local entry = cache[id]
        if entry and entry.is_filled then return entry.user, true end
        -- The entry goes in before the read. So a change during the read drops the old value.
        entry = {}
        cache[id] = entry
        assert(db:wait_connected(TIMEOUT), 'the database is down')
        entry.user = db.space.users:get(id, {timeout = TIMEOUT})
        entry.is_filled = true
        return entry.user, false
    end)
    box.once('schema', function()
        box.schema.func.create('get')
        box.schema.user.grant('guest', 'execute', 'function', 'get')
    end)
end

if number == 0 then run_database() else run_cache() end
box.cfg({listen = '127.0.0.1:' .. DB_PORT + number})
