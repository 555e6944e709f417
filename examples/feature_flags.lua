-- Feature flags that every server reads from its own memory, and that a watch keeps current.
-- It runs under Tarantool and under LuaJIT.
--
--   for i in 1 2 3; do luajit examples/feature_flags.lua serve $i & done
--   luajit examples/feature_flags.lua set new-checkout 25
--   luajit examples/feature_flags.lua unset new-checkout
--
-- A flag is on for a percentage of the users. The flags outlast a restart of every server.
local swimring = require('swimring')

local SERVERS, TIMEOUT = {'127.0.0.1:3331', '127.0.0.1:3332', '127.0.0.1:3333'}, 10
local USAGE = 'usage: feature_flags.lua serve 1|2|3, or set FLAG PERCENT, or unset FLAG'

local function check(result, err) return result or error(err) end

local function serve(number)
    local voters = {}
    for i = 1, #SERVERS do voters[i] = swimring.uuid_of('flags-' .. i) end
    local s = check(swimring.new({uuid = voters[number], uri = SERVERS[number], seeds = SERVERS}))
    local election = check(s:election({voters = voters, state_dir = 'flags-' .. number}))

    local percent_of = {}
    -- This is all that a request pays: no message, and no wait even while there is no leader.
    local function is_on(flag, user_id) return user_id % 100 < (percent_of[flag] or 0) end

    local watch = check(check(election:map('flags')):watch('', function(flag, percent)
        percent_of[flag] = tonumber(percent)
        print(('%s is %s for user 42'):format(flag, is_on(flag, 42) and 'on' or 'off'))
    end))
    -- Until then, a flag that is set would pass for one that is off.
    check(watch:wait_ready())
    print('serving')
    while watch:is_open() do swimring.poll(60) end
end

-- A command is a client, so the servers never list it as a member.
local function open_flags()
    local s = check(swimring.new({client = true, seeds = SERVERS}))
    return check(check(s:election({voters = 'learn'})):map('flags'))
end

io.stdout:setvbuf('line')
local command, flag, percent = arg[1], arg[2], tonumber(arg[3])
if command == 'serve' and SERVERS[tonumber(arg[2])] then
    serve(tonumber(arg[2]))
elseif command == 'set' and percent and percent >= 0 and percent <= 100 then
    print('version ' .. check(open_flags():put(flag, percent, {timeout = TIMEOUT})))
elseif command == 'unset' and flag then
    check(open_flags():delete(flag, {timeout = TIMEOUT}))
else
    io.stderr:write(USAGE, '\n')
    os.exit(2)
end
os.exit(0)
