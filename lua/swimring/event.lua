-- What a member trigger is told about a change.
local band = require('bit').band

---`event[1]` holds the bits, which are Tarantool's and the library's alike.
---@class swimring.MemberEvent
---@field is_new fun(self): boolean
---@field is_drop fun(self): boolean
---@field is_update fun(self): boolean any of the following
---@field is_new_status fun(self): boolean
---@field is_new_uri fun(self): boolean
---@field is_new_generation fun(self): boolean
---@field is_new_version fun(self): boolean
---@field is_new_incarnation fun(self): boolean
---@field is_new_payload fun(self): boolean
local methods = {}
local Event = {__index = methods}

local BITS = {
    is_new = 1, is_new_status = 2, is_new_uri = 4, is_new_generation = 8, is_new_version = 16,
    is_new_payload = 32, is_drop = 64, is_new_incarnation = 8 + 16, is_update = 2 + 4 + 8 + 16 + 32,
}

local function check(event, name)
    if getmetatable(event) == Event then return event[1] end
    error(('event:%s(): first argument is not a SWIM event'):format(name), 3)
end

for name, bits in pairs(BITS) do
    methods[name] = function(event) return band(check(event, name), bits) ~= 0 end
end

function Event.__serialize(event)
    local holding = {}
    for name, bits in pairs(BITS) do
        holding[name] = band(check(event, '__serialize'), bits) ~= 0 or nil
    end
    return holding
end

---@return swimring.MemberEvent
return function(bits) return setmetatable({bits}, Event) end
