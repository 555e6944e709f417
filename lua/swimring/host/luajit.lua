-- The host interface for plain LuaJIT. There are no fibers: everything runs inside `poll`.
local ffi = require('ffi')

-- Declarations are global to the process, so this one takes a name that no other module uses.
ffi.cdef('int swimring_libc_clock_gettime(int clock, void *time) asm("clock_gettime");')
local CLOCK_MONOTONIC = 1

local host = {msgpack = require('swimring.msgpack'), log = {}}

for _, level in ipairs({'error', 'warn', 'info'}) do
    host.log[level] = function(line) io.stderr:write(line, '\n') end
end

function host.find_library(name) return (package.searchpath(name, package.cpath)) end

function host.uuid(bytes) return (host.msgpack.decode('\xd8\x02' .. ffi.string(bytes, 16))) end

function host.uuid_bytes() return nil end

function host.generation() return nil end

function host.resolve(uri) return uri end

local Error = {}
Error.__index = Error

function Error:__tostring() return self.message end

function Error.__concat(left, right) return tostring(left) .. tostring(right) end

function Error:match(...) return self.message:match(...) end

function host.error(type, message, details)
    local err = details or {}
    err.type, err.message = type, message
    return setmetatable(err, Error)
end

function host.is_error(value) return getmetatable(value) == Error end

local time = ffi.new('struct { long seconds, nanoseconds; }')

function host.now()
    ffi.C.swimring_libc_clock_gettime(CLOCK_MONOTONIC, time)
    return tonumber(time.seconds) + tonumber(time.nanoseconds) / 1e9
end

local drain
local tasks, first, last = {}, 1, 0

function host.watch(_, on_ready) drain = on_ready end

function host.unwatch() end

function host.start(_, fn, ...)
    local arguments, count = {...}, select('#', ...)
    last = last + 1
    tasks[last] = function() fn(unpack(arguments, 1, count)) end
    return tasks[last]
end

-- A task is either the caller, further up the stack, or not started; none can be waited for.
function host.stop() end

function host.is_cancelled() return false end

local function always() return true end

function host.watch_task() return always end

function host.rollback() return false end

function host.poll(timeout)
    drain(first <= last and 0 or timeout)
    -- A task may poll in its turn, so it leaves the queue before it runs.
    while first <= last do
        local task = tasks[first]
        tasks[first], first = nil, first + 1
        task()
    end
end

local SIGNAL = {broadcast = function() end, wait = function(_, timeout) host.poll(timeout) end}

function host.signal() return SIGNAL end

return host
