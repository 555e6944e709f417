-- Seeded damage to MessagePack, for the tests of what a peer may send.
local damage = {}

local EDGES = {0, 1, 3, 0x7f, 0x80, 0x81, 0x91, 0xa0, 0xc0, 0xc7, 0xcb, 0xcf, 0xdb, 0xdd, 0xdf, 255}

local function any_byte()
    return string.char(math.random(2) == 1 and EDGES[math.random(#EDGES)] or math.random(0, 255))
end

-- Replaces, inserts, removes or repeats bytes in up to three places.
function damage.bytes(bytes)
    for _ = 1, math.random(3) do
        local at = math.random(math.max(#bytes, 1))
        local byte = bytes:sub(at, at)
        local replacements = {
            any_byte(), any_byte(), any_byte() .. byte, '', byte:rep(math.random(40)),
            bytes:sub(at, at + math.random(12)) .. byte,
        }
        bytes = bytes:sub(1, at - 1) .. replacements[math.random(6)] .. bytes:sub(at + 1)
    end
    return bytes
end

-- An extension whose header is right, whatever it holds.
function damage.extension(kind, data)
    return string.char(0xc8, math.floor(#data / 256), #data % 256, kind) .. data
end

-- Calls `fn` that many times for each seed. SWIMRING_SEED picks one, and SWIMRING_SEEDS how many.
function damage.each_seed(rounds, fn)
    local only = tonumber(os.getenv('SWIMRING_SEED') or '')
    for seed = only or 1, only or tonumber(os.getenv('SWIMRING_SEEDS') or 4) do
        -- A crash leaves only the log.
        io.stderr:write('SWIMRING_SEED=', seed, '\n')
        math.randomseed(seed)
        for _ = 1, rounds do fn() end
    end
end

return damage
