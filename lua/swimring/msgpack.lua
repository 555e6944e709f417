-- MessagePack for plain LuaJIT, which lacks Tarantool's module. It chooses the same encodings,
-- so both hosts read each other's values.
local ffi = require('ffi')

local char = string.char

local MAX_DEPTH = 128
local EXACT_INTEGERS = 2 ^ 53
local UUID_EXTENSION = 2

-- Stands for nil inside a table, and equals nil.
local NULL = ffi.cast('void *', nil)
-- Decoded tables carry these, so that they encode to what they came from.
local ARRAY, MAP, EXTENSION = {__serialize = 'seq'}, {__serialize = 'map'}, {}

local scalar = ffi.new([[union {
    uint8_t u8; uint16_t u16; uint32_t u32; uint64_t u64;
    int8_t i8; int16_t i16; int32_t i32; int64_t i64;
    float f32; double f64;
}]])
local big_endian = ffi.abi('le') and string.reverse or tostring

local function pack(marker, field, size, value)
    scalar[field] = value
    return char(marker) .. big_endian(ffi.string(scalar, size))
end

local function encode_integer(n)
    if n >= 0 then
        if n < 128 then return char(tonumber(n)) end
        if n < 2 ^ 8 then return pack(0xcc, 'u8', 1, n) end
        if n < 2 ^ 16 then return pack(0xcd, 'u16', 2, n) end
        if n < 2 ^ 32 then return pack(0xce, 'u32', 4, n) end
        return pack(0xcf, 'u64', 8, n)
    end
    if n >= -32 then return char(256 + tonumber(n)) end
    if n >= -2 ^ 7 then return pack(0xd0, 'i8', 1, n) end
    if n >= -2 ^ 15 then return pack(0xd1, 'i16', 2, n) end
    if n >= -2 ^ 31 then return pack(0xd2, 'i32', 4, n) end
    return pack(0xd3, 'i64', 8, n)
end

-- The 32-bit form of every type follows its 16-bit form.
local function wide_header(marker16, length)
    if length < 2 ^ 16 then return pack(marker16, 'u16', 2, length) end
    return pack(marker16 + 1, 'u32', 4, length)
end

local function string_header(length)
    if length < 32 then return char(0xa0 + length) end
    return length < 256 and char(0xd9, length) or wide_header(0xda, length)
end

local FIXED_EXTENSIONS = {[1] = 0xd4, [2] = 0xd5, [4] = 0xd6, [8] = 0xd7, [16] = 0xd8}

local function extension_header(length)
    if FIXED_EXTENSIONS[length] then return char(FIXED_EXTENSIONS[length]) end
    return length < 256 and char(0xc7, length) or wide_header(0xc8, length)
end

-- The number of entries to write, and whether they form an array. As in Tarantool, an array may
-- have holes unless it is longer than ten and more than half empty.
local function shape(value, hint)
    local count, last, is_array = 0, 0, hint ~= 'map' and hint ~= 'mapping'
    for key in pairs(value) do
        count = count + 1
        is_array = is_array and type(key) == 'number' and key >= 1 and key % 1 == 0
        if is_array then last = math.max(last, key) end
    end
    if is_array and (last <= 10 or last <= 2 * count) then return last, true end
    return count, false
end

local write

local function write_table(out, value, depth)
    if depth > MAX_DEPTH then error('Too high nest level - ' .. depth, 0) end
    local metatable = getmetatable(value)
    if metatable == EXTENSION then
        out[#out + 1] = extension_header(#value.data) .. char(value.type) .. value.data
        return
    end
    local hint = type(metatable) == 'table' and metatable.__serialize
    if type(hint) == 'function' then return write(out, hint(value), depth) end
    local count, is_array = shape(value, hint)
    if is_array then
        out[#out + 1] = count < 16 and char(0x90 + count) or wide_header(0xdc, count)
        for i = 1, count do write(out, value[i], depth) end
        return
    end
    out[#out + 1] = count < 16 and char(0x80 + count) or wide_header(0xde, count)
    for key, item in pairs(value) do
        write(out, key, depth)
        write(out, item, depth)
    end
end

function write(out, value, depth)
    local kind = type(value)
    if kind == 'table' then
        write_table(out, value, depth + 1)
    elseif kind == 'string' then
        out[#out + 1] = string_header(#value) .. value
    elseif kind == 'number' then
        local is_whole = value % 1 == 0 and value >= -2 ^ 63 and value < 2 ^ 64
        out[#out + 1] = is_whole and encode_integer(value) or pack(0xcb, 'f64', 8, value)
    elseif kind == 'boolean' then
        out[#out + 1] = value and '\xc3' or '\xc2'
    elseif kind == 'cdata' and (ffi.istype('int64_t', value) or ffi.istype('uint64_t', value)) then
        out[#out + 1] = encode_integer(value)
    elseif value == nil then
        out[#out + 1] = '\xc0'
    else
        error(("unsupported Lua type '%s'"):format(kind), 0)
    end
end

---@param value any
---@return string
local function encode(value)
    local out = {}
    write(out, value, 0)
    return table.concat(out)
end

-- What each first byte starts. `size` counts entries or content bytes; where `width` is given, that
-- many bytes hold the size instead.
local FORMS = {}
for n = 0, 127 do FORMS[n] = {kind = 'constant', size = 0, value = n} end
for n = -32, -1 do FORMS[256 + n] = {kind = 'constant', size = 0, value = n} end
for marker, value in pairs({[0xc0] = NULL, [0xc2] = false, [0xc3] = true}) do
    FORMS[marker] = {kind = 'constant', size = 0, value = value}
end
for size = 0, 15 do FORMS[0x80 + size] = {kind = 'map', size = size} end
for size = 0, 15 do FORMS[0x90 + size] = {kind = 'array', size = size} end
for size = 0, 31 do FORMS[0xa0 + size] = {kind = 'string', size = size} end
for size, marker in pairs(FIXED_EXTENSIONS) do FORMS[marker] = {kind = 'extension', size = size} end
for i, field in ipairs({'f32', 'f64', 'u8', 'u16', 'u32', 'u64', 'i8', 'i16', 'i32', 'i64'}) do
    FORMS[0xc9 + i] = {kind = 'number', size = field:sub(2) / 8, field = field}
end
for i, width in ipairs({1, 2, 4}) do
    FORMS[0xc3 + i] = {kind = 'string', width = width}
    FORMS[0xc6 + i] = {kind = 'extension', width = width}
    FORMS[0xd8 + i] = {kind = 'string', width = width}
end
for i, width in ipairs({2, 4}) do
    FORMS[0xdb + i] = {kind = 'array', width = width}
    FORMS[0xdd + i] = {kind = 'map', width = width}
end

local function invalid(reason) error('invalid MessagePack: ' .. reason, 0) end

-- Returns the form of the value at `at`, its size and the position of its content. The size of an
-- extension includes its type byte, and that of a map its keys.
local function read_header(data, at, depth)
    local form = FORMS[data:byte(at) or invalid('the data ends too soon')]
    if not form then invalid('byte 0xc1 starts no value') end
    local kind, size, width = form.kind, form.size or 0, form.width or 0
    for i = 1, width do size = size * 256 + (data:byte(at + i) or 0) end
    if kind == 'extension' then size = size + 1 end
    if kind == 'map' then size = size * 2 end
    if at + width + size > #data then invalid('the data ends too soon') end
    if depth > MAX_DEPTH then invalid('it is nested too deeply') end
    return form, size, at + width + 1
end

local UUID_FORMAT = ('xxxx-xx-xx-xx-xxxxxx'):gsub('x', '%%02x')

-- LuaJIT keeps its type tags in the spare bits of NaNs, and the FFI loads a float as it is. So a
-- peer's NaN could pass for a table or a function at any address.
local function is_nan(field)
    if field == 'f32' then return scalar.u32 % 2 ^ 31 > 0x7f800000 end
    return field == 'f64' and scalar.u64 * 2 > 0xffe0000000000000ULL
end

local function read_scalar(form, bytes)
    if form.kind == 'constant' then return form.value end
    if form.kind == 'string' then return bytes end
    if form.kind == 'number' then
        ffi.copy(scalar, big_endian(bytes), #bytes)
        if is_nan(form.field) then return 0 / 0 end
        local value = scalar[form.field]
        return math.abs(tonumber(value)) < EXACT_INTEGERS and tonumber(value) or value
    end
    if bytes:byte() == UUID_EXTENSION and #bytes == 17 then
        return UUID_FORMAT:format(bytes:byte(2, 17))
    end
    return setmetatable({type = bytes:byte(), data = bytes:sub(2)}, EXTENSION)
end

local function read(data, position, depth)
    local form, size, at = read_header(data, position, depth)
    if form.kind == 'array' then
        local array = {}
        for i = 1, size do array[i], at = read(data, at, depth + 1) end
        return setmetatable(array, ARRAY), at
    elseif form.kind == 'map' then
        local map = {}
        for _ = 1, size / 2 do
            local key, value_at = read(data, at, depth + 1)
            map[key], at = read(data, value_at, depth + 1)
        end
        return setmetatable(map, MAP), at
    end
    return read_scalar(form, data:sub(at, at + size - 1)), at + size
end

local function skip(data, position, depth, check_extension)
    local form, size, at = read_header(data, position, depth)
    if form.kind == 'extension' and check_extension then
        check_extension(data:byte(at), data:sub(at + 1, at + size - 1), depth)
    end
    if form.kind ~= 'array' and form.kind ~= 'map' then return at + size end
    for _ = 1, size do at = skip(data, at, depth + 1, check_extension) end
    return at
end

---Integers of 2^53 and beyond become 64-bit cdata, Tarantool's UUIDs become strings, and other
---extensions become `{type = number, data = string}`.
---@param data string
---@param position? integer where to start; 1 by default
---@return any value
---@return integer position of the first byte after the value
local function decode(data, position)
    return read(data, position or 1, 0)
end

---Raises unless the data is exactly one value, at most 128 levels deep.
---@param data string
---@param check_extension? fun(type: integer, data: string, depth: integer) raises for a bad one
---@param depth? integer the levels around the data; 0
local function check(data, check_extension, depth)
    local after = skip(data, 1, depth or 0, check_extension)
    if after <= #data then invalid('more bytes follow the value') end
end

return {NULL = NULL, encode = encode, decode = decode, check = check, read_header = read_header}
