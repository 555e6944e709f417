-- The bundled MessagePack codec, against Tarantool's.
local reference, uuid = require('msgpack'), require('uuid')
local msgpack, t = require('swimring.msgpack'), require('support.test')

local function list(length)
    local items = {}
    for i = 1, length do items[i] = i end
    return items
end

local function nested(depth) return ('\x91'):rep(depth) .. '\1' end

t.case('values encode to the same bytes as in Tarantool, and back', function()
    local values = {
        true, false, 0.5, -1e300, math.huge, 2 ^ 64, box.NULL, {}, {a = {b = {1, 'x'}}},
        {1, nil, 3}, {[100] = 1}, {[0] = 1}, {[1.5] = 1}, 5ULL, -5LL, -1ULL, -2LL ^ 63,
        setmetatable({}, {__serialize = 'map'}),
        setmetatable({}, {__serialize = function() return 'instead' end}),
    }
    for _, bits in ipairs({0, 4, 5, 7, 8, 15, 16, 31, 32, 53, 62}) do
        for n = 2 ^ bits - 1, 2 ^ bits + 1, bits > 32 and math.huge or 1 do
            table.insert(values, n)
            table.insert(values, -n)
            if bits <= 16 then
                table.insert(values, ('x'):rep(n))
                table.insert(values, list(n))
                table.insert(values, setmetatable(list(n), {__serialize = 'map'}))
            end
        end
    end
    for _, value in ipairs(values) do
        local bytes = reference.encode(value)
        t.eq(msgpack.encode(value), bytes)
        msgpack.check(bytes)
        local decoded, after = msgpack.decode('.' .. bytes .. '.', 2)
        t.eq(after, #bytes + 2)
        t.eq(reference.decode(msgpack.encode(decoded)), (reference.decode(bytes)))
    end
end)

t.case('integers are numbers for as long as those are exact', function()
    t.eq(msgpack.decode(reference.encode(2ULL ^ 53 - 1)), 2 ^ 53 - 1)
    t.eq(msgpack.decode(reference.encode(2ULL ^ 53 + 1)), 2ULL ^ 53 + 1)
    t.eq(msgpack.decode(reference.encode(-2LL ^ 63)), -2LL ^ 63)
end)

t.case('forms that the encoder never writes are read', function()
    local id, decimal = uuid.new(), reference.encode(require('decimal').new('1.25'))
    t.eq(msgpack.decode('\xca\x3f\xc0\0\0'), 1.5)
    t.eq(msgpack.decode('\xc4\2ab'), 'ab')
    t.eq(msgpack.decode(reference.encode(id)), id:str())
    t.eq(msgpack.decode(decimal), {type = 1, data = decimal:sub(-3)})
    t.eq(msgpack.encode(msgpack.decode(decimal)), decimal)
end)

t.case('what cannot be encoded raises', function()
    local cycle = {}
    cycle[1] = cycle
    t.raises('Too high nest level', msgpack.encode, cycle)
    t.raises("unsupported Lua type 'function'", msgpack.encode, {print})
end)

t.case('every truncation, false length and excess of depth is refused', function()
    local bytes = reference.encode({1e9, -1e3, 0.5, ('x'):rep(40), {k = uuid.new()}, list(20)})
    for _, read in ipairs({msgpack.decode, msgpack.check}) do
        for length = 0, #bytes - 1 do t.raises('ends too soon', read, bytes:sub(1, length)) end
        t.raises('ends too soon', read, ('\xdd\4\0\0\0'):rep(64))
        t.raises('starts no value', read, '\x91\xc1')
        t.raises('nested too deeply', read, nested(129))
        read(nested(128))
    end
    t.raises('more bytes follow', msgpack.check, bytes .. '\0')
end)

t.run()
