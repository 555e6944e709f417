-- The demo's Lua members. Usage: member.lua MODULE NAME URI SEED, with the key in DEMO_KEY.
-- MODULE is 'swimring' or Tarantool's own 'swim': the same code runs on both.
local module, name, uri, seed = arg[1], arg[2], arg[3], arg[4]
local swim = require(module)

local function say(text, ...)
    io.write(('%-6s ' .. text .. '\n'):format(name, ...))
    io.flush()
end

local node = swim.new()
assert(node:set_codec({algo = 'aes256', mode = 'cbc', key = os.getenv('DEMO_KEY')}))
assert(node:cfg({uri = uri, uuid = ('00000000-0000-4000-8000-%012d'):format(uri:match('%d+$'))}))
assert(node:set_payload_raw('hello from ' .. name))

local heard = {}
node:on_member_event(function(member, event)
    local text = member:payload_str()
    if member == node:self() then return end
    if text and not heard[text] then
        heard[text] = true
        say('hears "%s" from %s', text, member:uri())
    elseif event:is_new_status() then
        say('sees that %s is %s', member:uri(), member:status())
    end
end)
say('is up')
assert(node:probe_member(seed))

-- Tarantool has an event loop. Plain LuaJIT needs this one.
while not rawget(_G, 'box') do swim.poll(1) end
