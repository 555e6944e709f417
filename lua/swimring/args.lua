-- Reads the arguments of the Lua API. As in Tarantool, a wrong type raises, and `box.NULL` is nil.
-- `where` names the method, as in 'swim:cfg'.
local ffi = require('ffi')
local C, host = require('swimring.library'), require('swimring.host')

---@alias swimring.Uuid string|ffi.cdata* text, or `struct tt_uuid` under Tarantool
---@alias swimring.Uri string|integer 'host:port', or a port of 127.0.0.1

local args = {}

function args.raise(where, message, ...) error(where .. ': ' .. message:format(...), 0) end

function args.table(value, where, what)
    if type(value) ~= 'table' then args.raise(where, 'expected table %s', what) end
    return value
end

function args.number(value, where, name)
    if type(value) ~= 'number' then args.raise(where, 'expected number %s', name) end
    return value
end

function args.boolean(value, where, name)
    if type(value) ~= 'boolean' then args.raise(where, 'expected boolean %s', name) end
    return value
end

function args.integer(value, where, name)
    if args.number(value, where, name) % 1 ~= 0 then
        args.raise(where, 'expected whole number %s', name)
    end
    return value
end

---A count, a fence, a position or a version, which a double holds exactly.
function args.natural(value, where, name)
    if args.integer(value, where, name) >= 0 and value <= 2 ^ 53 then return value end
    args.raise(where, '%s must be from 0 to 2^53', name)
end

local NO_OPTIONS = {}

---A table that may be left out, and has only the keys of `known`.
function args.options(value, where, known)
    if value == nil then return NO_OPTIONS end
    for name in pairs(args.table(value, where, 'of options')) do
        if not known[name] then args.raise(where, 'unknown option %s', tostring(name)) end
    end
    return value
end

function args.list(value, where, name, read_item)
    local items = {}
    for _ in pairs(args.table(value, where, name)) do
        local item = value[#items + 1]
        if item == nil then args.raise(where, '%s must be a list, as in {first, second}', name) end
        items[#items + 1] = read_item(item, where)
    end
    return items
end

---A function, or a plain nil for `nil` and `box.NULL`.
---@return function?
function args.handler(value, where)
    if value == nil then return nil end
    if type(value) ~= 'function' then args.raise(where, 'expected function handler') end
    return value
end

---Text for C, where a zero byte would cut it short unnoticed.
function args.text(value, where, name)
    if type(value) ~= 'string' then args.raise(where, 'expected string %s', name) end
    return value:find('\0', 1, true) and value:gsub('%z', '\\0') or value
end

---@return number seconds for ever if not given, and 0 if negative
function args.timeout(value, where)
    if value == nil then return math.huge end
    if value ~= value then args.raise(where, 'timeout is not a number') end
    return math.max(args.number(value, where, 'timeout'), 0)
end

---@return string?
function args.uri(value, where)
    if value == nil then return nil end
    if type(value) == 'number' then return tostring(value) end
    return args.text(value, where, 'URI or port number')
end

local NIL_UUID = ('\0'):rep(16)
local parsed = ffi.new('uint8_t[16]')

---@return string? bytes 16, in the order of the text; nil for the zero UUID too
function args.uuid(value, where)
    if value == nil then return nil end
    local bytes
    if type(value) ~= 'string' then
        bytes = host.uuid_bytes(value)
        if not bytes then args.raise(where, 'expected string UUID or struct tt_uuid') end
    else
        -- The library takes more spellings than Tarantool does.
        local is_hyphenated = #value == 36 and value:find('^[%x-]*$')
        if not is_hyphenated or C.swimring_uuid_parse(value, parsed) ~= C.SWIMRING_OK then
            args.raise(where, 'invalid UUID')
        end
        bytes = ffi.string(parsed, 16)
    end
    return bytes ~= NIL_UUID and bytes or nil
end

---A string, a prefix of one, or cdata with a size. The result is valid while `value` is held.
---@return string|ffi.cdata*|nil bytes
---@return integer size
function args.bytes(value, size, where, name)
    if size ~= nil and (type(size) ~= 'number' or size ~= size) then
        args.raise(where, 'expected number %s size', name)
    end
    local kind = type(value)
    if kind == 'string' then
        if size ~= nil and size > #value then
            args.raise(where, 'explicit %s size > string length', name)
        end
        return value, size ~= nil and math.floor(size) or #value
    elseif kind == 'cdata' then
        if size == nil then args.raise(where, 'size is mandatory for cdata %s', name) end
        return ffi.cast('const uint8_t *', value), math.floor(math.min(size, 2 ^ 31))
    end
    if kind ~= 'nil' then args.raise(where, '%s should be either string or cdata', name) end
    if size ~= nil then args.raise(where, 'size can not be set without %s', name) end
    return nil, 0
end

args.NIL_UUID = NIL_UUID

return args
