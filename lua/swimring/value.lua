-- Lua values as the bytes of a call or a reply. A string travels as it is, so that C and Rust
-- members read it; any other value travels as a mark and MessagePack.
local host = require('swimring.host')

-- No text and no MessagePack starts with this byte.
local MARK = '\xc1lua'

local value = {}

local function is_marked(bytes) return bytes:byte() == 0xc1 and bytes:sub(1, #MARK) == MARK end

---Raises for what MessagePack cannot hold.
---@return string
function value.pack(data)
    if type(data) == 'string' and not is_marked(data) then return data end
    return MARK .. host.encode(data)
end

---@param bytes string
---@return any value the bytes themselves, unless they are a packed value
function value.unpack(bytes)
    if not is_marked(bytes) then return bytes end
    local ok, data = host.decode(bytes:sub(#MARK + 1))
    if ok then return data end
    return bytes
end

return value
