-- The main job, for Tarantool and LuaJIT: members form an encrypted cluster, trade payloads and a
-- call, share a lock, a message and a setting, and notice a death. The argument is where swimring
-- must have come from.
local swimring = require('swimring')

local function assert_installed(path)
    local real = io.popen(("realpath '%s'"):format(path)):read()
    assert(real:sub(1, #arg[1]) == arg[1], ('loaded %s, which is not in %s'):format(real, arg[1]))
end
assert_installed(debug.getinfo(swimring.poll).source:sub(2))
assert_installed(io.open('/proc/self/maps'):read('*a'):match('(/[^\n]*libswimring[^\n]*)'))

local function start(number, key, seed)
    local s = assert(swimring.new({uuid = ('00000000-0000-4000-8000-%012d'):format(number), uri = 0,
                                   seeds = seed and seed:self():uri(), heartbeat_rate = 0.05}))
    assert(s:set_codec({algo = 'aes256', mode = 'gcm', key = key:rep(32)}))
    assert(s:set_payload({number = number}))
    return s
end

local function wait(what, condition)
    local deadline = os.time() + 60
    while not condition() do
        assert(os.time() < deadline, 'timed out waiting until ' .. what)
        swimring.poll(0.01)
    end
end

local first = start(1, 'k')
local members = {first, start(2, 'k', first), start(3, 'k', first)}
for _, s in ipairs(members) do
    for number, other in ipairs(members) do
        wait('a payload arrives', function()
            local member = s:member_by_uuid(other:self():uuid())
            return member and member:payload() and member:payload().number == number
        end)
    end
end

assert(members[2]:on_call(function(_, data) return data:upper() end))
assert(first:call(members[2]:self():uuid(), 'hello', 60) == 'HELLO')

local state_dir = io.popen('mktemp -d -p .'):read()
local voter = assert(first:election({voters = {first:self():uuid()}, state_dir = state_dir}))
local follower = assert(members[2]:election({voters = 'learn'}))
local ours, theirs = assert(voter:ring('job')), assert(follower:ring('job'))
local fence = assert(ours:lock(60))
ours:unlock(fence)
assert(assert(theirs:lock(60)) > fence)

local message
local function on_message(data) message = data end
assert(follower:channel('news'):subscribe({from = 1, on_message = on_message}))
assert(voter:channel('news'):publish('hello', 60) == 1)
wait('the message arrives', function() return message == 'hello' end)
assert(follower:map('settings'):put('color', 'red', {timeout = 60}))
assert(voter:map('settings'):get('color', 60) == 'red')

local stranger = start(4, 'x', first)
wait('a wrong key is refused', function() return next(first:stats().packets_unreadable or {}) end)
assert(first:size() == 3 and stranger:size() == 1)

local victim = first:member_by_uuid(members[3]:self():uuid())
members[3]:delete()
wait('the death is noticed', function() return victim:status() == 'dead' end)
os.exit(0)
