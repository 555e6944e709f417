-- A peer's bytes under plain LuaJIT, where the module's own decoder reads them.
local damage, nodes = require('support.damage'), require('support.nodes')
local t = require('support.test')
local msgpack = require('swimring.msgpack')

local function payload(s, bytes)
    assert(s:set_payload_raw(bytes))
    return s:self():payload()
end

t.case('every NaN is a number, whatever its spare bits say', function()
    local s = nodes.quiet()
    for byte = 0xf1, 0xff do
        local bits = string.char(byte)
        for _, bytes in ipairs({
            '\xcb\xff' .. bits .. '\0\0\0\0\0\8', '\xcb\xff\xff\xff' .. bits .. '\0\0\0\8',
            '\xca\xff' .. bits .. '\0\0',
        }) do
            local value = payload(s, bytes)
            t.eq({type(value), value ~= value}, {'number', true})
        end
    end
    t.eq(payload(s, '\x92\xca\xff\x80\0\0\xcb\x7f\xf0\0\0\0\0\0\0'), {-math.huge, math.huge})
end)

t.case('damaged values never crash the host, when decoded or when used', function()
    local s, decoded = nodes.quiet(), 0
    local sample = msgpack.encode({-1e300, {[0.5] = -2LL ^ 63}, 'text', {{}}, -0 / 0})
    damage.each_seed(2500, function()
        local value = payload(s, damage.bytes(sample))
        if type(value) == 'table' then decoded = decoded + 1 end
        msgpack.encode(value)
    end)
    assert(decoded > 100, 'the damage is too heavy')
end)

t.run()
