-- What a table of 1,000 members costs one node: in memory, from Lua, and for each ping answered.
-- Arguments: the module, and the program built from pinger.c.
local clock, popen = require('clock'), require('popen')
local socket, uuid = require('socket'), require('uuid')

local module = require(arg[1])
local SIZE, PINGS = 1000, 200000
local CODEC = {algo = 'aes256', mode = 'cbc', key = ('k'):rep(32)}

local ids = {}
for i = 1, SIZE do ids[i] = uuid.str() end

---@param name string
---@param value number
local function show(name, value) print(name, ('%.4g'):format(value)) end

---Its timers never fire, so the members need not exist.
---@param swim table a module
---@param codec table?
---@return swimring.Instance
local function full_node(swim, codec)
    local options = {uuid = uuid.str(), uri = 0, heartbeat_rate = 1e4, ack_timeout = 1e4}
    local node = assert(swim.new(options))
    if codec then assert(node:set_codec(codec)) end
    for i, id in ipairs(ids) do assert(node:add_member({uuid = id, uri = 20000 + i})) end
    return node
end

---@return number
local function resident_bytes()
    collectgarbage()
    return 1024 * assert(io.open('/proc/self/status')):read('*a'):match('VmRSS:%s*(%d+)')
end

---@return number
local function bytes_a_member()
    local nodes, before = {full_node(module)}, resident_bytes()
    for i = 2, 21 do nodes[i] = full_node(module) end
    local bytes = (resident_bytes() - before) / 20 / SIZE
    for _, node in ipairs(nodes) do node:delete() end
    return bytes
end

---@param visit_all fun(): integer returns how many members it read
---@return number
local function nanoseconds_a_member(visit_all)
    local visits, start = 0, clock.monotonic()
    while visits < 5e5 do visits = visits + visit_all() end
    return (clock.monotonic() - start) * 1e9 / visits
end

---Records a full ping from Tarantool's module.
---@param codec table?
---@return string record as the pinger reads it
local function stock_ping(codec)
    local listener = socket('AF_INET', 'SOCK_DGRAM', 'udp')
    local sender = full_node(require('swim'), codec)
    assert(listener:bind('127.0.0.1', 0))
    assert(sender:probe_member(listener:name().port) and listener:readable(10))
    local datagram, port = listener:recv(2048), sender:self():uri():match('%d+$')
    sender:delete()
    return ('%s %d:%s'):format(port, #datagram, datagram)
end

---@param codec table?
---@return number
local function microseconds_an_ack(codec)
    local node = full_node(module, codec)
    local command = ('exec %s %s %d'):format(arg[2], node:self():uri():match('%d+$'), PINGS)
    local pinger = assert(popen.shell(command, 'w'))
    for _ = 1, 16 do assert(pinger:write(stock_ping(codec))) end
    local start = clock.proc()
    pinger:shutdown({stdin = true})
    assert(pinger:wait().exit_code == 0, 'the node stopped answering')
    node:delete()
    return (clock.proc() - start) * 1e6 / PINGS
end

show('Memory, bytes a member', bytes_a_member())
local node = full_node(module)
show('pairs() and status(), ns a member', nanoseconds_a_member(function()
    local count = 0
    for _, member in node:pairs() do count = count + (member:status() == 'alive' and 1 or 0) end
    return count
end))
show('member_by_uuid(text):uri(), ns', nanoseconds_a_member(function()
    local count = 0
    for _, id in ipairs(ids) do count = count + (node:member_by_uuid(id):uri() ~= '' and 1 or 0) end
    return count
end))
show('CPU an answered ping, us', microseconds_an_ack())
show('The same under AES-256-CBC, us', microseconds_an_ack(CODEC))
os.exit(0)
