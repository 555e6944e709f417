-- The demo's Lua members. Usage: member.lua MODULE NAME URI SEED, with the key in DEMO_KEY and a
-- directory in DEMO_DIR. MODULE is 'swimring' or Tarantool's own 'swim', which stops at membership.
local module, name, uri, seed = arg[1], arg[2], arg[3], arg[4]
local swim = require(module)

local function say(text, ...)
    io.write(('%-6s ' .. text .. '\n'):format(name, ...))
    io.flush()
end

local function uuid(port) return ('00000000-0000-4000-8000-%012d'):format(port) end

local node = swim.new()
assert(node:set_codec({algo = 'aes256', mode = 'cbc', key = os.getenv('DEMO_KEY')}))
assert(node:cfg({uri = uri, uuid = uuid(uri:match('%d+$'))}))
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

if module == 'swim' then return end

-- The script starts each step by making a file.
local dir = os.getenv('DEMO_DIR') .. '/'
local function await_cue(cue)
    while not io.open(dir .. cue) do swim.poll(0.02) end
end

await_cue('elect')
local voters = {uuid(3301), uuid(3302), uuid(3303)}
local election = assert(node:election({voters = voters, state_dir = dir .. name}))
election:on_change(function(leader, term)
    if leader then say('sees that %s leads, in term %d', leader:uri(), term) end
end)
local ring, news = assert(election:ring('tickets')), assert(election:channel('news'))
assert(news:subscribe({from = 1, on_message = function(text, position)
    say('gets message %d, "%s"', position, text)
end}))

await_cue('tickets')
say('takes ticket %d', assert(ring:ticket()))

await_cue('lock for ' .. name)
say('asks for the lock')
local grant = assert(election:lock('job', 20))
say('has the lock, with fence %d', grant.fence)

await_cue('unlock for ' .. name)
assert(grant:is_held())
say('still has the lock, with fence %d. It publishes "deploy v2", and unlocks', grant.fence)
assert(news:publish('deploy v2', 20))
assert(grant:unlock())
await_cue('a cue that never comes')
