-- Times calls between two Tarantool processes.
-- Usage: calls.lua netbox|plain|gcm CALLERS SIZE SECONDS [cpu|host]. Prints round trips per second.
--
-- With a last argument each caller calls once a millisecond. `cpu` prints the microseconds of CPU
-- that a call takes in both processes, and `host` the requests a second that the server makes of
-- its own database meanwhile.
local clock, fiber, popen = require('clock'), require('fiber'), require('popen')

local SERVER, CLIENT = '00000000-0000-0000-0000-000000000001', require('uuid').new()
local URI = (os.getenv('SERVER_IP') or '127.0.0.1') .. ':3301'
local kind, measure = arg[1], arg[5]

local function start(options)
    local s = require('swimring').new()
    assert(s:set_codec({keys = kind == 'gcm' and 'aes256-gcm:' .. ('07'):rep(32) or 'none'}))
    assert(s:cfg(options))
    return s
end

local function serve(dir)
    local requests = 0
    local function echo(data)
        if data == 'cpu' then return clock.proc() end
        return data == 'host' and requests or data
    end
    if kind == 'netbox' or measure == 'host' then
        box.cfg({wal_mode = 'none', work_dir = dir, log = 'log', readahead = 2 ^ 20})
    end
    if measure == 'host' then
        local space = box.schema.space.create('own')
        space:create_index('primary')
        fiber.create(function()
            while true do
                for key = 1, 20 do space:replace({key, requests}) end
                requests = requests + 20
                fiber.yield()
            end
        end)
    end
    if kind == 'netbox' then
        rawset(_G, 'echo', echo)
        box.schema.user.grant('guest', 'execute', 'universe')
        box.cfg({listen = URI})
    else
        rawset(_G, 'server', start({uuid = SERVER, uri = URI}))
        rawget(_G, 'server'):on_call(function(_, data) return echo(data) end)
    end
    io.write('ready')
    io.flush()
    fiber.sleep(60)
    os.exit(0)
end

if arg[2] == 'serve' then serve(arg[3]) end

local fio = require('fio')
local dir, namespace = fio.tempdir(), os.getenv('SERVER_NAMESPACE')
local program = (namespace and 'nsenter --net=' .. namespace .. ' ' or '') .. arg[-1]
local command = ('exec %s %s %s serve %s - %s'):format(program, arg[0], kind, dir, measure or '')
local server = popen.new({command}, {shell = true, stdout = popen.opts.PIPE})
assert(server:read({timeout = 10}) == 'ready')

local call
if kind == 'netbox' then
    local connection = require('net.box').connect(URI)
    call = function(data) return connection:call('echo', {data}) end
else
    local uri = (os.getenv('CLIENT_IP') or '127.0.0.1') .. ':0'
    local s = start({uuid = CLIENT, uri = uri, seeds = {URI}})
    assert(s:wait_joined(10))
    local to = require('uuid').fromstr(SERVER)
    call = function(data) return assert(s:call(to, data, 10)) end
end

local function reading()
    return measure == 'cpu' and call('cpu') + clock.proc() or measure and call(measure)
end

local callers, data, seconds = tonumber(arg[2]), ('x'):rep(arg[3]), tonumber(arg[4])
local before, begun, count, fibers = reading(), clock.monotonic(), 0, {}
for i = 1, callers do
    fibers[i] = fiber.new(function()
        local due = begun + i / callers / 1000
        while clock.monotonic() < begun + seconds do
            if measure and due > clock.monotonic() then fiber.sleep(due - clock.monotonic()) end
            assert(call(data) == data)
            count, due = count + 1, due + 0.001
        end
    end)
    fibers[i]:set_joinable(true)
end
for _, caller in ipairs(fibers) do assert(caller:join()) end
local amount, elapsed = measure and reading() - before or count, clock.monotonic() - begun
print(('%.1f'):format(measure == 'cpu' and amount / count * 1e6 or amount / elapsed))
server:kill()
server:wait()
fio.rmtree(dir)
os.exit(0)
