-- What differs between Tarantool and plain LuaJIT. Both files beside this one fill this interface.

---@class swimring.Host
---@field encode fun(value: any): string MessagePack; raises for what it cannot hold
---@field decode fun(bytes: string): boolean, any true and the value, or false and the reason
---@field check_extension fun(type: integer, data: string, depth: integer)? if `decode` needs it
---@field uuid fun(bytes: ffi.cdata*): swimring.Uuid from 16 bytes in RFC 4122 order
---@field uuid_bytes fun(value: any): string? the reverse; nil for a value of another type
---@field error fun(type: string, message: string, details?: table): swimring.Error
---`details` may give its `errno`, `code` and `prev`
---@field is_error fun(value: any): boolean
---@field log {warn: fun(line: string), info: fun(line: string), error: fun(line: string)}
---@field now fun(): number monotonic seconds
---@field generation fun(): ffi.cdata*? the default one, if it is not the library's
---@field stall_limit number? the default one
---@field resolve fun(uri: string, bound: string): string?, string? may look a host name up
---@field watch fun(fd: integer, drain: fun(timeout: number): boolean, is_expecting: fun(): boolean)
---drains until `drain` is false, and does not sleep while `is_expecting` is true
---@field unwatch fun() stops that at once; may yield
---@field find_library fun(name: string): string?
---@field poll fun(timeout: number) lets events and handlers in
---@field signal fun(): {wait: fun(self, timeout: number), broadcast: fun(self)}
---@field start fun(name: string, fn: function, ...): any runs `fn(...)` later; returns the task
---@field is_cancelled fun(): boolean whether this task is, so that its every yield would raise
---@field watch_task fun(): fun(): boolean the result says whether this task is still as good as new
---@field rollback fun(): boolean ends this task's transaction; false if there was none
---@field stop fun(task: any) cancels another task and waits for its end
---@field cancel fun(task: any)? cancels any task without a yield; nil if there are no fibers
---@field is_current fun(task: any): boolean whether it is the caller's; only beside `cancel`
local host = require(rawget(_G, '_TARANTOOL') and 'swimring.host.tarantool'
                     or 'swimring.host.luajit')

local check = require('swimring.msgpack').check

-- Tarantool's decoder overflows its stack on deep nesting and believes false lengths and damaged
-- extensions, so a peer's bytes are checked before they reach it.
local function decode(bytes)
    check(bytes, host.check_extension)
    return (host.msgpack.decode(bytes))
end

host.encode = host.msgpack.encode

function host.decode(bytes) return pcall(decode, bytes) end

---Logs that the user's code raised `err`.
function host.report(name, err)
    local is_text, text = pcall(tostring, err)
    text = is_text and tostring(text):gsub('%c', ' ') or 'an error that cannot be printed'
    host.log.error(('swimring: %s failed: %s'):format(name, text))
end

---Like `pcall`, for a trigger or handler with one result. A transaction that it leaves open would
---swallow the next one's writes, so that is rolled back and counts as a failure, as over net.box.
---@return boolean ok
---@return any result or the error
function host.call(fn, ...)
    local ok, result = pcall(fn, ...)
    if host.rollback() and ok then
        return false, 'it returned inside a transaction, which was rolled back'
    end
    return ok, result
end

local function run_guarded(name, fn, ...)
    local ok, err = pcall(fn, ...)
    if not ok then host.report(name, err) end
end

---Runs the user's `fn(...)` in another fiber, or in the next poll, and logs its error.
function host.spawn(name, fn, ...) return host.start(name, run_guarded, name, fn, ...) end

return host
