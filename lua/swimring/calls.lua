-- Calls between members. See docs/calls.md.
local ffi = require('ffi')
local C, host = require('swimring.library'), require('swimring.host')
local args, errors = require('swimring.args'), require('swimring.errors')
local inbox, instance = require('swimring.inbox'), require('swimring.instance')
local request, value = require('swimring.request'), require('swimring.value')
local workers = require('swimring.workers')

---@class swimring.Instance
local methods = instance.methods

local calls = {}

---The body of a `call` method. `start` is the library's function, and `owner` its handle.
---@param where string starts what is raised, as in 'swim:call'
---@param prefix string starts an error that is returned, as in 'swim.call'
function calls.call(node, start, owner, uuid, data, timeout, where, prefix)
    if uuid == nil then args.raise(where, 'expected string UUID or struct tt_uuid') end
    uuid = args.uuid(uuid, where) or args.NIL_UUID
    timeout, data = args.timeout(timeout, where), value.pack(data)
    local status = start(owner, uuid, data, #data, timeout, nil, request.id)
    local ok, reply = request.wait(node, status, prefix)
    if not ok then return nil, reply end
    return value.unpack(reply)
end

---The file that defines a handler. It tells a module that was reloaded from another module.
---@return string
function calls.file_of(handler)
    local info = debug.getinfo(handler, 'S')
    return info.source:match('^@(.*)') or info.short_src
end

---Sets `handlers.on_call`, and logs it if that takes the calls away from another module.
---@return boolean whether there is a handler now
function calls.set_handler(handlers, handler, where)
    handler = args.handler(handler, where)
    local old, new = handlers.on_call, handler
    handlers.on_call = handler
    if old and new and calls.file_of(old) ~= calls.file_of(new) then
        host.log.warn(('swimring: %s: a handler from %s replaces the one from %s; modules that ' ..
            'share a node should each use s:service(name)'):format(
            where, calls.file_of(new), calls.file_of(old)))
    end
    return handler ~= nil
end

---Runs a member's handler, at most once, and returns its reply.
---@param uuid swimring.Uuid
---@param data any a string of up to 64 KiB, or any value that MessagePack holds in as much
---@param timeout? number seconds; for ever by default
---@return any reply
---@return swimring.Error? err its `type` tells the cause
function methods:call(uuid, data, timeout)
    local node = instance.check(self, 'swim:call')
    return calls.call(node, C.swimring_node_start_call, node.handle, uuid, data, timeout,
                      'swim:call', 'swim.call')
end

---Sets the function that answers calls, or removes it. It may yield, and holds up no other call.
---It returns the reply, and fails the call by raising or by returning `nil, err`. `member` is nil
---for a caller that is not in the table.
---@param handler? fun(member: swimring.Member?, data: any): any
---@return true?, swimring.Error?
function methods:on_call(handler)
    local node = instance.check(self, 'swim:on_call')
    local accepts = calls.set_handler(node.handlers, handler, 'swim:on_call')
    return errors.result(C.swimring_node_accept_calls(node.handle, accepts), 'swim.on_call')
end

local function run(handler, subject, data)
    local reply, err = handler(subject, value.unpack(data))
    if reply == nil and err ~= nil then error(err, 0) end
    return value.pack(reply)
end

local function answer(node, id, handler, subject, data)
    local ok, reply = host.call(run, handler, subject, data)
    if not ok then reply = select(2, pcall(errors.to_text, reply)) end
    if not node.handle then return end
    -- The caller hears of a reply that is refused, and the handler has nobody to tell.
    if ok then
        C.swimring_node_reply(node.handle, id, reply, #reply)
    else
        C.swimring_node_reply_error(node.handle, id, (tostring(reply):gsub('%z', ' ')))
    end
end

---Has `handler(subject, data)` answer the call that `event` brings, or declines it.
---@param node swimring.Node
function calls.serve(node, event, handler, subject)
    if not handler then return C.swimring_node_decline(node.handle, event.number) end
    local id, data = tonumber(event.number), ffi.string(event.data, event.data_size)
    workers.run(answer, node, id, handler, subject, data)
end

---@return swimring.Member? caller nil if it is not in the table
function calls.caller(node, event) return node.view:find(event.member.uuid) end

inbox.on(C.SWIMRING_EVENT_CALL, function(node, event)
    calls.serve(node, event, node.handlers.on_call, calls.caller(node, event))
end)

return calls
