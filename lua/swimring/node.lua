-- What stands behind an instance: the library's node, its view and its triggers.
local ffi = require('ffi')
local C, host = require('swimring.library'), require('swimring.host')
local config, errors = require('swimring.config'), require('swimring.errors')
local handle, inbox = require('swimring.handle'), require('swimring.inbox')
local Event, Triggers = require('swimring.event'), require('swimring.triggers')
local resource, View = require('swimring.resource'), require('swimring.view')

local new_node, free_node = handle.type('swimring_node')
local NEW_AND_DROPPED = C.SWIMRING_CHANGE_NEW + C.SWIMRING_CHANGE_DROP

---@class swimring.Node
---@field handle ffi.cdata*? a `swimring_node *`, from the first `cfg` until the deletion
---@field view swimring.View
---@field self swimring.Member
---@field own_uuid string 16 bytes
---@field handlers {on_call: function?}
---@field services table<string, swimring.Service> for each name, the object that set its handler
---@field service_handlers table<string, function>
---@field resources table<any, swimring.Resource> its open elections, rings, readers and router
---@field callbacks table? the queue of the callbacks of `start_` methods
local Node = {}
Node.__index = Node

---@return swimring.Node
function Node.new(generation)
    local self = setmetatable({
        generation = generation or host.generation(),
        member_triggers = Triggers.new('SWIM event handler'),
        notice_triggers = Triggers.new('SWIM notice handler'),
        waits = {},
        handlers = {},
        services = {},
        service_handlers = {},
        resources = {},
    }, Node)
    resource.anchor(self, {
        self.member_triggers, self.notice_triggers, self.handlers, self.service_handlers,
    })
    return self
end

---Shows the effect of a command on one member now, and leaves all other news to the next drain.
---@param uuid string 16 bytes
---@return boolean whether there was any
function Node:apply_event_about(uuid)
    local event = C.swimring_node_take_event_about(self.handle, uuid)
    if event ~= nil then inbox.dispatch(event) end
    return event ~= nil
end

local entry = ffi.new('swimring_member')

local function refresh_self(self)
    local old_uuid = self.own_uuid
    C.swimring_node_self(self.handle, entry, nil)
    self.own_uuid = ffi.string(entry.uuid, 16)
    -- The drop of an earlier holder of this UUID may come first.
    if self:apply_event_about(self.own_uuid) then self:apply_event_about(self.own_uuid) end
    if old_uuid and old_uuid ~= self.own_uuid then self:apply_event_about(old_uuid) end
    self.self = self.view:find(self.own_uuid)
end

-- The node is deferred: it sends nothing before the first drain, so `set_codec` is in time.
local function start(self, options)
    if self.generation then C.swimring_config_set_generation(options, self.generation) end
    local started, status = new_node(options, inbox.handle, C.SWIMRING_DRIVER_DEFERRED)
    if not started then return status end
    status = self.codec and C.swimring_node_configure(started, self.codec) or C.SWIMRING_OK
    if status ~= C.SWIMRING_OK then
        free_node(started)
        return status
    end
    self:keep_codec(nil)
    self.handle, self.id, self.view = started, tonumber(C.swimring_node_id(started)), View.new(self)
    inbox.add(self)
    return status
end

---Applies a `swimring_config`, which starts the node the first time, and frees it.
---@return true?, swimring.Error?
function Node:configure(options, where)
    local status = self.handle and C.swimring_node_configure(self.handle, options) or
        start(self, options)
    config.free(options)
    if status ~= C.SWIMRING_OK then return nil, errors.from_status(status, where) end
    refresh_self(self)
    return true
end

---Takes over the `swimring_config` with the codec that the node is to start with.
function Node:keep_codec(codec)
    if self.codec then config.free(self.codec) end
    self.codec = codec
end

---Frees everything. May yield, but only once the node is gone.
---@param is_graceful boolean
function Node:close(is_graceful)
    self.is_deleted = true
    self:keep_codec(nil)
    if self.handle then
        -- Their handles are not freed here, which would hand over leads and keys at a `delete`.
        for _, object in pairs(self.resources) do resource.detach(object) end
        if is_graceful then
            C.swimring_node_quit(self.handle)
            self:apply_event_about(self.own_uuid)
        end
        free_node(self.handle)
        self.handle = nil
        self.view:close()
        inbox.remove(self)
    end
    resource.anchor(self, nil)
    Triggers.close(self.member_triggers, self.notice_triggers)
    inbox.stop_if_unused()
end

inbox.on(C.SWIMRING_EVENT_MEMBER, function(node, event)
    local triggers = node.member_triggers
    local member = node.view:apply(event, not triggers:is_empty())
    if not member then return end
    local earlier = triggers:pending(member)
    local changes = bit.bor(event.changes, earlier and earlier[1] or 0)
    if bit.band(changes, NEW_AND_DROPPED) == NEW_AND_DROPPED then
        triggers:withdraw(member)
    else
        triggers:post(member, Event(changes))
    end
end)

for kind, log in pairs({
    [C.SWIMRING_EVENT_WARNING] = host.log.warn, [C.SWIMRING_EVENT_INFO] = host.log.info,
}) do
    inbox.on(kind, function(_, event) log('swimring: ' .. ffi.string(event.data)) end)
end

return Node
