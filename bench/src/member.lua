-- What the Lua benchmarks of a group share: the election of one of three voters.
local swimring = require('swimring')

local me, dir, voters, seeds = tonumber(arg[1]), arg[2], {}, {}
for n = 1, 3 do
    voters[n] = ('00000000-0000-4000-8000-%012d'):format(n)
    seeds[n] = ('%s:%d'):format(os.getenv('VETH') and '10.0.0.' .. n or '127.0.0.1', 10000 + n)
end
local node = assert(swimring.new({uuid = voters[me], uri = seeds[me], seeds = seeds}))
if os.getenv('GCM') then assert(node:set_codec({keys = 'aes256-gcm:' .. ('07'):rep(32)})) end
return assert(node:election({voters = voters, state_dir = dir .. '/' .. me}))
