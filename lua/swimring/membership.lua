-- The methods that read and change the member table.
local C, host = require('swimring.library'), require('swimring.host')
local args, errors = require('swimring.args'), require('swimring.errors')
local instance = require('swimring.instance')

local check = instance.check

---@class swimring.Instance
local methods = instance.methods

local function refuse(message) return nil, errors.new('SwimError', message) end

---The number of members: self, and dead and left ones too.
---@return integer
function methods:size() return check(self, 'swim:size').view:size() end

---@return swimring.Member
function methods:self() return check(self, 'swim:self').self end

---@param uuid swimring.Uuid?
---@return swimring.Member?
function methods:member_by_uuid(uuid)
    return check(self, 'swim:member_by_uuid').view:lookup(uuid, 'swim:member_by_uuid')
end

---Iterates over `uuid, member`. Loops may nest, yield and remove members.
---@return fun(): swimring.Uuid, swimring.Member
function methods:pairs() return check(self, 'swim:pairs').view:pairs() end

---Adds a member as alive, and pings it.
---@param member {uri: swimring.Uri, uuid: swimring.Uuid}
---@return true?, swimring.Error?
function methods:add_member(member)
    local where = 'swim:add_member'
    local node = check(self, where)
    args.table(member, where, 'member definition')
    local uri, uuid = args.uri(member.uri, where), args.uuid(member.uuid, where)
    if not (uri and uuid) then return refuse('swim.add_member: URI and UUID are mandatory') end
    if node.view:has(uuid) then
        return refuse('swim.add_member: a member with such UUID already exists')
    end
    local status = C.swimring_node_add_member(node.handle, uuid, uri)
    -- The node may have met the member since the last drain, which the caller cannot know.
    if status ~= C.SWIMRING_OK and status ~= C.SWIMRING_MEMBER_EXISTS then
        return nil, errors.from_status(status, 'swim.add_member')
    end
    node:apply_event_about(uuid)
    return true
end

---Drops a member from this table only. One that is alive comes back.
---@param uuid swimring.Uuid
---@return true?, swimring.Error?
function methods:remove_member(uuid)
    local node, bytes = check(self, 'swim:remove_member'), args.uuid(uuid, 'swim:remove_member')
    if not bytes then return refuse('swim.remove_member: UUID is mandatory') end
    local status = C.swimring_node_remove_member(node.handle, bytes)
    if status == C.SWIMRING_OK and node.view:has(bytes) then node:apply_event_about(bytes) end
    return errors.result(status, 'swim.remove_member')
end

---Pings an address once. Whoever answers becomes a member.
---@param uri swimring.Uri
---@return true?, swimring.Error?
function methods:probe_member(uri)
    local node, text = check(self, 'swim:probe_member'), args.uri(uri, 'swim:probe_member')
    if not text then return refuse('swim.probe_member: URI is mandatory') end
    return errors.result(C.swimring_node_probe_member(node.handle, text), 'swim.probe_member')
end

---Pings a port on every local network.
---@param port? integer|string the node's own by default
---@return true?, swimring.Error?
function methods:broadcast(port)
    local node = check(self, 'swim:broadcast')
    if port == nil then port = -1 end
    port = args.integer(type(port) == 'string' and tonumber(port) or port, 'swim:broadcast', 'port')
    local status = C.swimring_node_broadcast(node.handle, math.max(-1, math.min(port, 2 ^ 16)))
    return errors.result(status, 'swim.broadcast')
end

local function set_payload(node, bytes, size)
    if size < 0 then
        local message = ('Payload should be <= %d and >= 0'):format(C.SWIMRING_MAX_PAYLOAD)
        return nil, errors.new('IllegalParams', message)
    end
    local status = C.swimring_node_set_payload(node.handle, bytes, size)
    if status == C.SWIMRING_OK then node:apply_event_about(node.own_uuid) end
    return errors.result(status)
end

---Sets the value that every member sees as this one's payload: at most 1,200 bytes of MessagePack.
---@param value any nil clears it
---@return true?, swimring.Error?
function methods:set_payload(value)
    local node = check(self, 'swim:set_payload')
    local bytes = value == nil and '' or host.encode(value)
    return set_payload(node, bytes, #bytes)
end

---Sets the payload to these bytes.
---@param bytes string|ffi.cdata*|nil
---@param size? integer
---@return true?, swimring.Error?
function methods:set_payload_raw(bytes, size)
    local where = 'swim:set_payload_raw'
    return set_payload(check(self, where), args.bytes(bytes, size, where, 'payload'))
end
