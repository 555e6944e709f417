-- A member's incarnation. Tarantool's own type raises when it is compared with nil.
local ffi = require('ffi')

---Compares with any other value that has these two fields.
---@class swimring.Incarnation
---@field generation ffi.cdata* uint64_t
---@field version ffi.cdata* uint64_t
local Incarnation = {}

local function fields(value) return value.generation, value.version end

function Incarnation.__eq(a, b)
    local _, generation, version = pcall(fields, a)
    local is_comparable, other_generation, other_version = pcall(fields, b)
    return is_comparable and generation == other_generation and version == other_version
end

function Incarnation.__lt(a, b)
    return a.generation < b.generation or a.generation == b.generation and a.version < b.version
end

function Incarnation.__le(a, b) return not Incarnation.__lt(b, a) end

function Incarnation:__tostring()
    return ('cdata {generation = %s, version = %s}'):format(fields(self))
end

-- Tarantool's encoders look for this among the fields of a cdata.
Incarnation.__index = {
    __serialize = function(self) return {generation = self.generation, version = self.version} end,
}

return ffi.metatype(ffi.typeof('struct { uint64_t generation, version; }'), Incarnation)
