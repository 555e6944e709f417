-- The errors that calls return. Misuse raises a string instead; see `args.lua`.
local ffi = require('ffi')
local C, host = require('swimring.library'), require('swimring.host')

---A `box.error` object under Tarantool, and a table under LuaJIT.
---@class swimring.Error
---@field type string
---@field message string
---@field errno integer?
---@field code integer? of a handler's `box.error`
---@field prev swimring.Error? the handler's error behind a HandlerFailed
---@field match fun(self, pattern: string): ...

local errors = {}

-- Tarantool's types, then ours. Any other status is a SwimError.
local TYPES = {
    [C.SWIMRING_INVALID_ARGUMENT] = 'IllegalParams',
    [C.SWIMRING_INVALID_URI] = 'SocketError',
    [C.SWIMRING_KEY_SIZE] = 'CryptoError',
    [C.SWIMRING_SYSTEM] = 'SystemError',
    [C.SWIMRING_TIMEOUT] = 'TimedOut',
    [C.SWIMRING_FULL] = 'Full',
    [C.SWIMRING_TOO_LARGE] = 'TooLarge',
    [C.SWIMRING_UNKNOWN_MEMBER] = 'UnknownMember',
    [C.SWIMRING_MEMBER_DOWN] = 'MemberDown',
    [C.SWIMRING_STOCK_MEMBER] = 'StockMember',
    [C.SWIMRING_NO_HANDLER] = 'NoHandler',
    [C.SWIMRING_BUSY] = 'Busy',
    [C.SWIMRING_HANDLER_FAILED] = 'HandlerFailed',
    [C.SWIMRING_INTERRUPTED] = 'Interrupted',
    [C.SWIMRING_NOT_LEADER] = 'NotLeader',
    [C.SWIMRING_BAD_RECORD] = 'BadRecord',
    [C.SWIMRING_NOT_HELD] = 'NotHeld',
    [C.SWIMRING_REFUSED] = 'Refused',
    [C.SWIMRING_NO_OWNER] = 'NoOwner',
    [C.SWIMRING_UNCONFIRMED] = 'Unconfirmed',
    [C.SWIMRING_CONFLICT] = 'Conflict',
    [C.SWIMRING_CHANNEL_DELETED] = 'ChannelDeleted',
}

local IS_OWN_TYPE = {SwimError = true}
for _, type in pairs(TYPES) do IS_OWN_TYPE[type] = true end

errors.new = host.error

---A handler's error as text for its caller. That of an error object starts with its type and code.
---@return string
function errors.to_text(err)
    -- Tarantool 3 wraps some plain Lua errors in a LuajitError.
    if not host.is_error(err) or err.type == 'LuajitError' then return tostring(err) end
    return ('box.error(%s, %d): %s'):format(err.type, (err.code or 0) % 2 ^ 32, err.message)
end

-- The reverse; nil for plain text.
local function from_text(text)
    local type, code, message = text:match('^box%.error%((..-), (%d+)%): (.*)$')
    if not type or tonumber(code) >= 2 ^ 32 then return nil end
    return errors.new(type, message, {code = tonumber(code)})
end

---The error of the library call that has just failed.
---@param status ffi.cdata* what it returned
---@param where? string starts the message, as in 'swim.cfg'
---@return swimring.Error
function errors.from_status(status, where)
    local message, errno = ffi.string(C.swimring_last_error()), C.swimring_last_errno()
    local type = TYPES[tonumber(status)] or 'SwimError'
    local cause = type == 'HandlerFailed' and
        from_text(ffi.string(C.swimring_last_handler_error())) or nil
    -- Our own types say whether this call ran, so a handler's error must not pass for one of them.
    if cause and not IS_OWN_TYPE[cause.type] then return cause end
    if C.swimring_last_error_is_bind() then type = 'SocketError' end
    -- Programs match the start of these two, where Tarantool has no prefix.
    if where and type ~= 'SocketError' and type ~= 'CryptoError' then
        message = where .. ': ' .. message
    end
    return errors.new(type, message, {errno = errno ~= 0 and errno or nil, prev = cause})
end

---Turns a status into `true`, or `nil, err`.
---@return true?, swimring.Error?
function errors.result(status, where)
    if status == C.SWIMRING_OK then return true end
    return nil, errors.from_status(status, where)
end

return errors
