-- What a peer sends either decodes to a sound value, or stays a string of bytes.
local decimal, msgpack, uuid = require('decimal'), require('msgpack'), require('uuid')
local has_datetime, datetime = pcall(require, 'datetime')
local damage, nodes = require('support.damage'), require('support.nodes')
local t = require('support.test')
local yaml = require('yaml').new()
yaml.cfg({encode_use_tostring = true})

local DECIMAL, UUID, ERROR, DATETIME, COMPRESSION, INTERVAL, TUPLE = 1, 2, 3, 4, 5, 6, 7
local extension, encode = damage.extension, msgpack.encode

local function payload(s, bytes)
    assert(s:set_payload_raw(bytes))
    return s:self():payload()
end

local function one_error(type, fields)
    return '\x87\0' .. encode(type) .. '\1\xa1f\2\7\3\xa4oops\4\0\5\9\6' .. (fields or '\x80')
end

local function error_stack(...)
    return '\x81\0' .. string.char(0x90 + select('#', ...)) .. table.concat({...})
end

local function error_with(value)
    return extension(ERROR, error_stack(one_error('ClientError', '\x81\xa1x' .. value)))
end

local CUSTOM = one_error('CustomError', encode({custom_type = 'Mine'}))
local DENIED = one_error('AccessDeniedError',
                         encode({object_type = 'space', object_name = 't', access_type = 'Read'}))

local function date_in_zone(zone)
    return ('\0'):rep(14) .. string.char(zone % 256, math.floor(zone / 256))
end

t.case("the values of Tarantool's own types arrive", function()
    local s, values = nodes.quiet(), {uuid.new()}
    for _, text in ipairs({'0', '-1.25', '1e37', '1e-38', '0e50', ('9'):rep(38)}) do
        table.insert(values, decimal.new(text))
    end
    if has_datetime then
        table.insert(values, datetime.new({year = 2020}))
        table.insert(values, datetime.new({year = -5, nsec = 7, tzoffset = -90}))
        table.insert(values, datetime.new({year = 2020, tz = 'Europe/Moscow'}))
        table.insert(values, datetime.interval.new())
        table.insert(values, datetime.interval.new({
            year = -1, month = 2, week = 3, day = 400, hour = 5, min = 6, sec = 7, nsec = 8,
            adjust = 'last',
        }))
        local _, builtin = pcall(box.error, box.error.NO_SUCH_SPACE, 't')
        local custom = box.error.new({type = 'Mine', reason = 'x', at = values, prev = builtin})
        t.eq(encode(payload(s, encode(custom))), encode(custom))
    end
    for _, value in ipairs(values) do t.eq(payload(s, encode({value})), {value}) end
    local err = payload(s, extension(ERROR, error_stack(CUSTOM, DENIED)))
    t.eq({err.type, err.code, err.message, err.prev.object_name}, {'Mine', 9, 'oops', 't'})
end)

local function nested(bytes) return ('\x91'):rep(100) .. bytes end

for name, bytes in pairs({
    ['an error with a false length'] = '\xc7\x07\x03\x81\x01\xdd\xff\xff\xff\xff',
    ['an error with two stacks'] =
        extension(ERROR, '\x82\0\x91' .. CUSTOM .. '\0\x91' .. CUSTOM),
    ['an error that stops short'] = extension(ERROR, error_stack(CUSTOM) .. '\1'),
    ['a custom error with no type'] = extension(ERROR, error_stack(one_error('CustomError'))),
    ['nesting that goes on inside an error'] = nested(error_with(nested('\1'))),
    ['a decimal with too many digits'] = extension(DECIMAL, '\0' .. ('\x99'):rep(900) .. '\x9c'),
    ['a decimal with no digits'] = extension(DECIMAL, '\0'),
    ['a decimal whose scale is cut off'] = extension(DECIMAL, '\xcf'),
    ['an empty decimal'] = extension(DECIMAL, ''),
    ['a short UUID'] = extension(UUID, 'abc'),
    ['a date in an unknown zone'] = extension(DATETIME, date_in_zone(26)),
    ['such a date inside an error'] = has_datetime and
        error_with(extension(DATETIME, date_in_zone(26))) or nil,
    ['an interval with a false count'] = extension(INTERVAL, '\9\0\1'),
    ['an interval with an unknown adjustment'] = extension(INTERVAL, '\1\8\xff'),
    ['compressed data'] = extension(COMPRESSION, '\1\1x'),
    ['a tuple with a forged NaN'] = extension(TUPLE, '\0\x91\xcb\xff\xfa\0\0\xff\xff\xff\xf4'),
    ['a map with a NaN key'] = '\x81\xcb\x7f\xf8\0\0\0\0\0\0\1',
}) do
    t.case(name .. ' stays bytes in a payload, a call and a reply', function()
        local s, marked = nodes.quiet(), '\xc1lua' .. bytes
        t.eq(payload(s, bytes), bytes)
        -- Only a member in another language can send such a call or reply.
        local value = require('swimring.value')
        t.eq(value.unpack(marked), marked)
    end)
end

t.case('a date in any zone can be printed, or stays bytes', function()
    local s, dates = nodes.quiet(), 0
    for zone = 0, 1025 do
        local date = payload(s, extension(DATETIME, date_in_zone(zone)))
        if type(date) ~= 'string' then
            t.contains(date, '1970')
            dates = dates + 1
        end
    end
    t.eq(dates > 600, has_datetime)
end)

t.case('damaged values never crash the host, when decoded or when used', function()
    local samples = {
        {DECIMAL, '\2\x01\x23\x4d'}, {DECIMAL, '\xd0\xdb\x1c'}, {UUID, uuid.new():bin('b')},
        {ERROR, error_stack(CUSTOM, DENIED)}, {ERROR, error_with('\xd5\1\0\x1c'):sub(5)},
        {DATETIME, '\1\2\3\4\5\0\0\0'}, {DATETIME, date_in_zone(947)},
        {INTERVAL, '\3\0\1\3\xd1\xff\0\8\1'}, {TUPLE, '\0\x92\1\xa1x'},
    }
    local s, decoded, refused = nodes.quiet(), 0, 0
    damage.each_seed(2500, function()
        local kind, data = unpack(samples[math.random(#samples)])
        local bytes = math.random(4) > 1 and extension(kind, damage.bytes(data)) or
            damage.bytes('\x82\xc0\xcb\x3f\xf8\0\0\0\0\0\0\xa1k\x91' .. extension(kind, data))
        local value = payload(s, bytes)
        if type(value) == 'string' then
            refused = refused + 1
            return
        end
        decoded = decoded + 1
        -- These may raise, as for a key that they cannot show.
        for _, use in ipairs({tostring, encode, yaml.encode}) do pcall(use, value) end
        pcall(function() return value:unpack() end)
        pcall(function() return value:totable() end)
        pcall(function() return value + value end)
    end)
    assert(decoded > 100 and refused > 100, 'the damage is too light or too heavy')
end)

t.run()
