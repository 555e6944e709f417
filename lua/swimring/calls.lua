-- Calls between members. See docs/calls.md.
local ffi = require('ffi')
local C, host = require('swimring.library'), require('swimring.host')
local args, errors = require('swimring.args'), require('swimring.errors')
local inbox, instance = require('swimring.inbox'), require('swimring.instance')
local request, value = require('swimring.request'), require('swimring.value')

---@class swimring.Instance
local methods = instance.methods

local calls = {}

---Runs a member's handler, at most once, and returns its reply.
---@param uuid swimring.Uuid
---@param data any a string of up to 64 KiB, or any value that MessagePack holds in as much
---@param timeout? number seconds; for ever by default
---@return any reply
---@return swimring.Error? err its `type` tells the cause
function methods:call(uuid, data, timeout)
    local node = instance.check(self, 'swim:call')
    if uuid == nil then args.raise('swim:call', 'expected string UUID or struct tt_uuid') end
    uuid = args.uuid(uuid, 'swim:call') or args.NIL_UUID
    timeout, data = args.timeout(timeout, 'swim:call'), value.pack(data)
    local status = C.swimring_node_start_call(node.handle, uuid, data, #data, timeout, request.id)
    local ok, reply = request.wait(node, status, 'swim.call')
    if not ok then return nil, reply end
    return value.unpack(reply)
end

---Sets the function that answers calls, or removes it. Each call runs it in a fiber of its own. It
---returns the reply, and fails the call by raising or by returning `nil, err`. `member` is nil for
---a caller that is not in the table.
---@param handler? fun(member: swimring.Member?, data: any): any
---@return true?, swimring.Error?
function methods:on_call(handler)
    local node = instance.check(self, 'swim:on_call')
    handler = args.handler(handler, 'swim:on_call')
    node.handlers.on_call = handler
    return errors.result(C.swimring_node_accept_calls(node.handle, handler ~= nil), 'swim.on_call')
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

---Has `handler(subject, data)` answer the call that `event` brings.
---@param node swimring.Node
function calls.serve(node, event, handler, subject)
    local id, data = tonumber(event.number), ffi.string(event.data, event.data_size)
    host.spawn('swimring call', answer, node, id, handler, subject, data)
end

inbox.on(C.SWIMRING_EVENT_CALL, function(node, event)
    local caller = node.view:find(ffi.string(event.member.uuid, 16))
    calls.serve(node, event, node.handlers.on_call, caller)
end)

return calls
