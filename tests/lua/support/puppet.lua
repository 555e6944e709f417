-- A stock member played by the test, packet by packet.
local msgpack, socket, uuid = require('msgpack'), require('socket'), require('uuid')
local nodes, t = require('support.nodes'), require('support.test')

local LOOPBACK, VERSION_ID = 0x7f000001, 0x020600
local STATUSES = {alive = 0, suspected = 1, dead = 2, left = 3}

local Puppet = {}
Puppet.__index = Puppet

-- Takes keys and values in turn. A string value is already encoded.
local function map(fields)
    local parts = {string.char(0x80 + #fields / 2)}
    for _, field in ipairs(fields) do
        table.insert(parts, type(field) == 'string' and field or msgpack.encode(field))
    end
    return table.concat(parts)
end

local function binary(bytes)
    return string.char(0xc5, math.floor(#bytes / 256), #bytes % 256) .. bytes
end

local function wire_uuid(text) return binary(uuid.fromstr(text):bin('l')) end

local function port_of(s) return tonumber(s:self():uri():match('%d+$')) end

function Puppet.new()
    local self = {uuid = nodes.uuid(), port = nodes.port(), generation = 1, version = 1}
    self.uri = '127.0.0.1:' .. self.port
    self.socket = socket('AF_INET', 'SOCK_DGRAM', 0)
    assert(self.socket:bind('127.0.0.1', self.port))
    t.defer(function() self.socket:close() end)
    return setmetatable(self, Puppet)
end

-- A member record: the puppet's own, with `changes` applied.
function Puppet:record(changes)
    local m = nodes.merge(self, {status = 'alive'}, changes)
    return map({
        0, STATUSES[m.status], 1, LOOPBACK, 2, m.port, 3, wire_uuid(m.uuid),
        4, m.generation, 5, m.version, m.payload and 6, m.payload and binary(m.payload),
    })
end

-- The meta map; with `target`, of a packet to be forwarded to that puppet.
function Puppet:meta(target)
    local route = target and map({0, LOOPBACK, 1, self.port, 2, LOOPBACK, 3, target.port})
    return map({0, VERSION_ID, 1, LOOPBACK, 2, self.port, route and 3, route})
end

function Puppet:ping_body(...)
    local ping = map({0, 0, 1, self.generation, 2, self.version})
    local records = string.char(0x90 + select('#', ...)) .. table.concat({...})
    return map({0, wire_uuid(self.uuid), 2, ping, 1, records})
end

function Puppet:send(s, datagram) assert(self.socket:sendto('127.0.0.1', port_of(s), datagram)) end

-- Pings `s`, with these records.
function Puppet:ping(s, ...) self:send(s, self:meta() .. self:ping_body(...)) end

function Puppet:quit(s)
    local quit = map({0, self.generation, 1, self.version})
    self:send(s, self:meta() .. map({0, wire_uuid(self.uuid), 4, quit}))
end

-- Pings `s` and returns the member that it makes of the puppet.
function Puppet:join(s, ...)
    self:ping(s, ...)
    return t.wait('the puppet is a member', function() return s:member_by_uuid(self.uuid) end)
end

function Puppet:receive()
    return t.wait('a datagram arrives', function() return self.socket:recv(2048) end)
end

-- Returns once `s` has handled all that was sent to it before.
function Puppet.flush(s) Puppet.new():join(s) end

return Puppet
