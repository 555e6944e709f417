-- Times calls between two Tarantool processes.
-- Usage: calls.lua netbox|plain|gcm CALLERS SIZE SECONDS. Prints round trips per second.
local clock, fiber, popen = require('clock'), require('fiber'), require('popen')

local SERVER, CLIENT = '00000000-0000-0000-0000-000000000001', require('uuid').new()
local URI = '127.0.0.1:3301'
local kind = arg[1]

local function start(options)
    local s = require('swimring').new()
    assert(s:set_codec({keys = kind == 'gcm' and 'aes256-gcm:' .. ('07'):rep(32) or 'none'}))
    assert(s:cfg(options))
    return s
end

if arg[2] == 'serve' then
    if kind == 'netbox' then
        box.cfg({wal_mode = 'none', work_dir = arg[3], log = 'log', readahead = 2 ^ 20})
        rawset(_G, 'echo', function(data) return data end)
        box.schema.user.grant('guest', 'execute', 'universe')
        box.cfg({listen = URI})
    else
        rawset(_G, 'server', start({uuid = SERVER, uri = URI}))
        rawget(_G, 'server'):on_call(function(_, data) return data end)
    end
    io.write('ready')
    io.flush()
    fiber.sleep(60)
    os.exit(0)
end

local fio = require('fio')
local dir = fio.tempdir()
local server = popen.new({arg[-1], arg[0], kind, 'serve', dir}, {stdout = popen.opts.PIPE})
assert(server:read({timeout = 10}) == 'ready')

local call
if kind == 'netbox' then
    local connection = require('net.box').connect(URI)
    call = function(data) return connection:call('echo', {data}) end
else
    local s = start({uuid = CLIENT, uri = 0, seeds = {URI}})
    assert(s:wait_joined(10))
    local to = require('uuid').fromstr(SERVER)
    call = function(data) return assert(s:call(to, data, 10)) end
end

local callers, data, seconds = tonumber(arg[2]), ('x'):rep(arg[3]), tonumber(arg[4])
local count, finish, fibers = 0, clock.monotonic() + seconds, {}
for i = 1, callers do
    fibers[i] = fiber.new(function()
        while clock.monotonic() < finish do
            assert(call(data) == data)
            count = count + 1
        end
    end)
    fibers[i]:set_joinable(true)
end
for _, caller in ipairs(fibers) do assert(caller:join()) end
print(('%.0f'):format(count / (clock.monotonic() - finish + seconds)))
server:kill()
server:wait()
fio.rmtree(dir)
os.exit(0)
