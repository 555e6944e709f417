-- The host interface on Tarantool's fibers, log and types.
local clock, ffi, fiber = require('clock'), require('ffi'), require('fiber')
local log, socket = require('log'), require('socket')
local uuid = require('uuid')

local host = {
    msgpack = require('msgpack'),
    check_extension = require('swimring.host.extensions'),
    now = clock.monotonic,
    generation = fiber.time64,
    stall_limit = 30,
    poll = fiber.sleep,
    log = {},
}

for _, level in ipairs({'error', 'warn', 'info'}) do
    host.log[level] = function(line) log[level]('%s', line) end
end

-- Tarantool's `cpath` leaves out the `.rocks` directory, which `package.search` knows.
host.find_library = package.search

local UUID = ffi.typeof('struct tt_uuid')

function host.uuid(bytes) return uuid.frombin(ffi.string(bytes, 16), 'b') end

function host.uuid_bytes(value) return ffi.istype(UUID, value) and value:bin('b') or nil end

local ERROR, ERROR_POINTER = ffi.typeof('struct error'), ffi.typeof('struct error *')

function host.error(type, message, details)
    details = details or {}
    local custom_type = type ~= 'ClientError' and type or nil
    local err = box.error.new({type = custom_type, reason = message, code = details.code})
    -- The constructor has no argument for the field behind `err.errno`.
    local raw = ffi.cast(ERROR_POINTER, err)
    raw._saved_errno = details.errno or 0
    -- In Tarantool 2.6, `err:set_prev` leaks `err`.
    if details.prev then ffi.C.error_set_prev(raw, ffi.cast(ERROR_POINTER, details.prev)) end
    box.error.set(err)
    return err
end

function host.is_error(value) return ffi.istype(ERROR, value) end

local LOOKUP_TIMEOUT = 30

-- The library would look the name up itself, and stop every fiber meanwhile.
function host.resolve(uri, bound)
    local name, port = uri:match('^%s*([%w._-]+):(%d+)%s*$')
    if not (name and name:find('%a')) then return uri end
    local is_ipv6 = bound:find('[', 1, true)
    local is_dual_stack = bound:find('%[[0:]+%]')
    local family = not is_dual_stack and (is_ipv6 and 'AF_INET6' or 'AF_INET') or nil
    local hints = {family = family, type = 'SOCK_DGRAM'}
    local found, reason = socket.getaddrinfo(name, port, LOOKUP_TIMEOUT, hints)
    if not (found and found[1]) then
        return nil, ('cannot look up %s: %s'):format(name, reason or 'it has no usable address')
    end
    -- As in the library, a node on [::] prefers IPv4, with which both families list it.
    local ip = found[1].host
    for i = #found, 1, -1 do
        if found[i].family == 'AF_INET' then ip = found[i].host end
    end
    -- The library must know that a loopback address came from a name, which then means this host.
    if ip:find('^127%.') or ip == '::1' then return uri end
    return (ip:find(':') and '[%s]:%s' or '%s:%s'):format(ip, port)
end

function host.signal()
    local cond = fiber.cond()
    return {
        broadcast = function() cond:broadcast() end,
        wait = function(_, timeout)
            cond:wait(timeout)
            fiber.testcancel()
        end,
    }
end

local TRUNCATE = {truncate = true}

function host.start(name, fn, ...)
    local task = fiber.new(fn, ...)
    task:name(name, TRUNCATE)
    return task
end

function host.is_cancelled() return not pcall(fiber.testcancel) end

-- Tarantool 3 fails a fiber that runs long without a yield, so jobs must not add up.
local LONGEST_TURN = 0.001

local function no_user() end

function host.watch_task()
    local session = type(box.cfg) == 'table' and box.session or {storage = {}, euid = no_user}
    local storage, session_storage, euid = fiber.self().storage, session.storage, session.euid
    local user, deadline = euid(), clock.monotonic() + LONGEST_TURN
    return function()
        return not (next(storage) or next(session_storage)) and euid() == user and
            clock.monotonic() < deadline and pcall(fiber.testcancel)
    end
end

function host.rollback()
    -- Before `box.cfg` there is no such field, and a plain lookup raises.
    local is_in_txn = rawget(box, 'is_in_txn')
    if not (is_in_txn and is_in_txn()) then return false end
    box.rollback()
    return true
end

-- It raises for a fiber that is dead, and in one that is cancelled itself.
function host.cancel(task) pcall(task.cancel, task) end

function host.is_current(task) return task == fiber.self() end

function host.stop(task)
    if task:status() ~= 'suspended' then return end
    -- Both calls raise in a fiber that is cancelled itself, and may be cleaning up.
    pcall(function()
        task:cancel()
        repeat fiber.sleep(0.001) until task:status() == 'dead'
    end)
end

-- How long the fiber may outlive the last node, which the collector takes without a word.
local LINGER = 1
local drainer

local function keep_draining(fd, drain, is_expecting)
    while drain(0) do
        if is_expecting() then fiber.yield() else socket.iowait(fd, 'R', LINGER) end
    end
end

function host.watch(fd, drain, is_expecting)
    if drainer and drainer:status() ~= 'dead' then return end
    drainer = host.start('swimring', function()
        local ok, err = pcall(keep_draining, fd, drain, is_expecting)
        if ok or drainer ~= fiber.self() then return end
        if not host.is_cancelled() then error(err, 0) end
        -- Code reloaders cancel every fiber, so another takes over. Tarantool 3 does the same when
        -- it shuts down, and then refuses to start one.
        drainer = nil
        pcall(host.watch, fd, drain, is_expecting)
    end)
end

-- Tarantool exits at the end of a script only if no fiber is waiting for anything.
function host.unwatch()
    local last = drainer
    drainer = nil
    if last then host.stop(last) end
end

return host
