-- Checks a MessagePack extension before Tarantool decodes it. Tarantool 2.6 trusts the contents of
-- decimals and errors, and 3.2 reads past the end of an interval and takes unknown time zones.
--
-- Only what `msgpack.encode` writes is accepted. That leaves out compressed data and the tuple
-- extension, whose fields Tarantool reads through the FFI, where a NaN can pass for a pointer.
local msgpack = require('swimring.msgpack')
local has_datetime, datetime = pcall(require, 'datetime')

-- The first bytes of each MessagePack type.
local UNSIGNED, INTEGER = '^[%z\1-\x7f\xcc-\xcf]', '^[%z\1-\x7f\xcc-\xd3\xe0-\xff]'
local STRING, ANY = '^[\xa0-\xbf\xd9-\xdb]', '^.'
local ARRAY, MAP = '^[\x90-\x9f\xdc\xdd]', '^[\x80-\x8f\xde\xdf]'

local function expect(condition)
    if not condition then error('invalid MessagePack: an extension is damaged or unknown', 0) end
end

-- Returns the value at `at`, and the position after it.
local function read(data, at, first_bytes)
    expect(data:find(first_bytes, at))
    return msgpack.decode(data, at)
end

-- Returns the number of entries of the array or map at `at`, and the position of the first.
local function enter(data, at, first_bytes)
    expect(data:find(first_bytes, at))
    local _, size, first = msgpack.read_header(data, at, 0)
    return first_bytes == MAP and size / 2 or size, first
end

local MAX_DIGITS = 38

-- A scale, then packed decimal digits and a sign.
local function check_decimal(data)
    local scale, at = read(data, 1, INTEGER)
    local digits = #data - at < MAX_DIGITS / 2 + 1 and data:sub(at):hex():match('^0*(%d+)[a-f]$')
    expect(digits and #digits <= MAX_DIGITS and type(scale) == 'number')
    expect(scale <= MAX_DIGITS and #digits - scale <= MAX_DIGITS)
end

local function check_uuid(data) expect(#data == 16) end

-- Seconds, then perhaps nanoseconds, an offset and a zone. Tarantool checks the ranges, but not
-- the gaps between the zones' numbers.
local function check_datetime(data)
    expect(#data == 8 or #data == 16)
    local zone = #data == 16 and data:byte(15) + 256 * data:byte(16) or 0
    expect(zone == 0 or not has_datetime or datetime.TZ[zone])
end

local ADJUST, MAX_ADJUST = 8, 2

-- A count, then that many pairs of a field and its value. Counts and fields are single bytes.
local function check_interval(data)
    local count, at = read(data, 1, '^[%z\1-\9]')
    for _ = 1, count do
        local field, value_at = read(data, at, '^[%z\1-\8]')
        local value
        value, at = read(data, value_at, INTEGER)
        expect(field ~= ADJUST or value >= 0 and value <= MAX_ADJUST)
    end
    expect(at == #data + 1)
end

local TYPE, FILE, MESSAGE, FIELDS = 0, 1, 3, 6
local ERROR_KEYS = {[TYPE] = STRING, STRING, UNSIGNED, STRING, UNSIGNED, UNSIGNED}
local REQUIRED_FIELDS = {
    CustomError = {'custom_type'},
    AccessDeniedError = {'object_type', 'object_name', 'access_type'},
}
-- Before 2.10, which also brought `datetime`, any other type here leaks the errors read so far.
local FIELD_TYPES = has_datetime and {} or
    {custom_type = STRING, object_type = STRING, object_name = STRING, access_type = STRING}
-- Tarantool takes quadratic time to store them.
local MAX_FIELDS = 256

local function read_fields(data, position, fields)
    local count, at = enter(data, position, MAP)
    expect(count <= MAX_FIELDS)
    for _ = 1, count do
        local name, value_at = read(data, at, STRING)
        expect(not name:find('%z'))
        fields[name], at = read(data, value_at, FIELD_TYPES[name] or ANY)
    end
    return fields, at
end

local function check_one_error(data, position)
    local entry, count, at = {}, enter(data, position, MAP)
    for _ = 1, count do
        local key, value_at = read(data, at, UNSIGNED)
        expect(entry[key] == nil)
        if key == FIELDS then
            entry[key], at = read_fields(data, value_at, {})
        else
            entry[key], at = read(data, value_at, ERROR_KEYS[key] or ANY)
        end
    end
    expect(entry[TYPE] and entry[FILE] and entry[MESSAGE] and not entry[TYPE]:find('%z'))
    for _, name in ipairs(REQUIRED_FIELDS[entry[TYPE]] or {}) do
        expect(entry[FIELDS] and type(entry[FIELDS][name]) == 'string')
    end
    return at
end

local check

-- `{0: [error, its cause, ...]}`. Fields hold any values, so the nesting counts on inside.
local function check_error(data, depth)
    msgpack.check(data, check, depth + 1)
    expect(data:sub(1, 2) == '\x81\0')
    local count, at = enter(data, 3, ARRAY)
    expect(count > 0)
    for _ = 1, count do at = check_one_error(data, at) end
end

local CHECKS = {check_decimal, check_uuid, check_error, check_datetime, [6] = check_interval}

---Raises unless Tarantool can safely decode this extension, and use the result.
---@param kind integer the extension's type
---@param data string its contents
---@param depth integer how deeply it is nested
function check(kind, data, depth)
    expect(CHECKS[kind])
    CHECKS[kind](data, depth)
end

return check
