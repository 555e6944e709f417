-- Calls by name, so that modules can share a node. See docs/calls.md.
--
-- Any number of service objects may have one name, and one of them has the handler. The node holds
-- only that one, so the others are collected like any value.
local ffi = require('ffi')
local C, host = require('swimring.library'), require('swimring.host')
local args, calls = require('swimring.args'), require('swimring.calls')
local errors, handle = require('swimring.errors'), require('swimring.handle')
local inbox, instance = require('swimring.inbox'), require('swimring.instance')

local new_service, free_service = handle.type('swimring_service')

---@class swimring.Service
---@field name string
---@field private _handle ffi.cdata*? until it is closed
---@field private _node swimring.Node
local methods = {}

local function is_open(service) return service._handle ~= nil and service._node.handle ~= nil end

local Service = {
    __index = methods,
    __serialize = function(service) return {name = service.name, is_open = is_open(service)} end,
}

---@return boolean is_open
local function check(service, where)
    if getmetatable(service) == Service then return is_open(service) end
    args.raise(where, 'first argument is not a service')
end

local function closed() return nil, errors.new('SwimError', 'the service is closed') end

---Like `s:call`, for the member's handler of this service.
---@param uuid swimring.Uuid
---@param data any
---@param timeout? number seconds; for ever by default
---@return any reply
---@return swimring.Error? err
function methods:call(uuid, data, timeout)
    if not check(self, 'service:call') then return closed() end
    return calls.call(self._node, C.swimring_service_start_call, self._handle, uuid, data, timeout,
                      'service:call', 'service.call')
end

-- A reloaded module opens its service anew, and has no way to close the old object.
local function take_over(service, previous, handler)
    local name = service.name
    local old_file = calls.file_of(service._node.service_handlers[name])
    if calls.file_of(handler) ~= old_file then
        args.raise('service:on_call', 'the service %q already has a handler, from %s', name,
                   old_file)
    end
    -- The handle that accepts calls goes on doing so, and no call is refused in between.
    service._handle, previous._handle = previous._handle, service._handle
    host.log.info(('swimring: %s has set a new handler for the service %q'):format(old_file, name))
end

---Sets the function that answers this service's calls, or removes the one that this object set. It
---runs as the handler of `s:on_call` does. Raises if the name has a handler from another file.
---@param handler? fun(member: swimring.Member?, data: any): any
---@return true?, swimring.Error?
function methods:on_call(handler)
    if not check(self, 'service:on_call') then return closed() end
    handler = args.handler(handler, 'service:on_call')
    local node, name = self._node, self.name
    local serving = node.services[name]
    if serving and serving ~= self then
        if not handler then return true end
        take_over(self, serving, handler)
    end
    local status = C.swimring_service_accept_calls(self._handle, handler ~= nil)
    if status == C.SWIMRING_OK then
        node.services[name], node.service_handlers[name] = handler and self, handler
    end
    return errors.result(status, 'service.on_call')
end

---Removes the handler that this object set. Calls under way go on. Closing twice does nothing.
function methods:close()
    check(self, 'service:close')
    local node, name = self._node, self.name
    if node.services[name] == self then
        node.services[name], node.service_handlers[name] = nil, nil
    end
    if self._handle then free_service(self._handle) end
    self._handle = nil
end

---Opens a service, to call it on any member or to serve it on this one.
---@param name string 1 to 64 bytes, with no control characters
---@return swimring.Service?
---@return swimring.Error?
function instance.methods:service(name)
    local node = instance.check(self, 'swim:service')
    name = args.text(name, 'swim:service', 'name')
    local opened, status = new_service(node.handle, name)
    if not opened then return nil, errors.from_status(status, 'swim.service') end
    return setmetatable({name = name, _handle = opened, _node = node}, Service)
end

inbox.on(C.SWIMRING_EVENT_SERVICE_CALL, function(node, event)
    calls.serve(node, event, node.service_handlers[ffi.string(event.service)],
                calls.caller(node, event))
end)
