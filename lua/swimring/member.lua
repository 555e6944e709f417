-- Member objects: plain tables that hold a copy of their entry, so that a read costs no C call.
local ffi = require('ffi')
local C, host = require('swimring.library'), require('swimring.host')
local args, Incarnation = require('swimring.args'), require('swimring.incarnation')

-- The fields have numbers, which leaves every name read-only. HOME refers weakly to the node, and
-- DECODED is a box for the payload's value.
local STATUS, UUID, URI, INCARNATION, PAYLOAD, HOME, DECODED = 1, 2, 3, 4, 5, 6, 7
local NO_HOME = {}

local STATUSES = {[0] = 'alive', 'suspected', 'dead', 'left'}
local KINDS = {[0] = 'unknown', 'stock', 'native'}

---A live view of one entry of the member table.
---@class swimring.Member
local methods = {}
local Member = {__index = methods}

function Member.__newindex() error('swim_member is a read-only object', 2) end

local function check(m, name)
    if getmetatable(m) == Member then return m end
    args.raise(('member:%s()'):format(name), 'first argument is not a SWIM member')
end

---@return 'alive'|'suspected'|'dead'|'left'
function methods:status() return check(self, 'status')[STATUS] end

---@return swimring.Uuid
function methods:uuid() return check(self, 'uuid')[UUID] end

---@return string 'a.b.c.d:port' or '[IPv6 address]:port'
function methods:uri() return check(self, 'uri')[URI] end

---@return swimring.Incarnation a copy
function methods:incarnation() return Incarnation(check(self, 'incarnation')[INCARNATION]) end

---Whether the entry has left the table. The other methods then keep their last values.
---@return boolean
function methods:is_dropped() return check(self, 'is_dropped')[HOME].node == nil end

---@return string? bytes nil if there are none
function methods:payload_str() return check(self, 'payload_str')[PAYLOAD] or nil end

---@return ffi.cdata* bytes a `const char *`, valid while the member is held and its payload stays
---@return integer size
function methods:payload_cdata()
    local bytes = check(self, 'payload_cdata')[PAYLOAD]
    return ffi.cast('const char *', bytes or nil), bytes and #bytes or 0
end

---The decoded payload, or its bytes if they are not exactly one MessagePack value.
---@return any
function methods:payload()
    local bytes = check(self, 'payload')[PAYLOAD]
    if not bytes then return nil end
    if not self[DECODED] then
        local is_value, value = host.decode(bytes)
        self[DECODED] = is_value and {value} or {bytes}
    end
    return self[DECODED][1]
end

---@class swimring.MemberStats
---@field kind 'unknown'|'stock'|'native' which implementation it runs
---@field round_trip number? seconds, once a probe has measured it
---@field since_contact number? seconds since its last ping or ack
---@field payload_is_current boolean whether the payload belongs to the present incarnation

local observed = ffi.new('swimring_member_stats')

---What the node has observed of this member, as of now.
---@return swimring.MemberStats? stats nil once it is dropped
function methods:stats()
    local node, uuid = check(self, 'stats')[HOME].node, args.uuid(self[UUID], 'member:stats()')
    if not (node and C.swimring_node_member_stats(node.handle, uuid, observed)) then return nil end
    local round_trip, since_contact = observed.round_trip_seconds, observed.since_contact_seconds
    return {
        kind = KINDS[tonumber(observed.kind)],
        round_trip = round_trip >= 0 and round_trip or nil,
        since_contact = since_contact >= 0 and since_contact or nil,
        payload_is_current = observed.payload_is_current,
    }
end

function Member:__serialize()
    return {
        status = self:status(), uuid = self:uuid(), uri = self:uri(),
        incarnation = self:incarnation(), payload_size = #(self[PAYLOAD] or ''),
    }
end

-- What the view does to member objects.
local member = {}

---@param entry ffi.cdata* a `swimring_member`
---@param changes integer the bits of the event that brought it
function member.update(m, entry, changes)
    m[STATUS], m[URI] = STATUSES[tonumber(entry.status)], ffi.string(entry.uri)
    if bit.band(changes, C.SWIMRING_CHANGE_VERSION + C.SWIMRING_CHANGE_PAYLOAD) ~= 0 then
        m[INCARNATION], m[DECODED] = Incarnation(entry.generation, entry.version), false
        m[PAYLOAD] = entry.payload_size > 0 and ffi.string(entry.payload, entry.payload_size)
    end
end

---@param home {node: table?} with weak values
---@return swimring.Member
function member.new(home, entry)
    local m = setmetatable({false, host.uuid(entry.uuid), false, false, false, home, false}, Member)
    member.update(m, entry, C.SWIMRING_CHANGE_PAYLOAD)
    return m
end

---A member that is in no table, and so counts as dropped.
function member.detached(entry) return member.new(NO_HOME, entry) end

function member.drop(m) m[HOME] = NO_HOME end

function member.is_held(m) return m[HOME] ~= NO_HOME end

function member.uuid(m) return m[UUID] end

return member
