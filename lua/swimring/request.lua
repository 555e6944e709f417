-- Waits for what a node finishes later: calls, locks, tickets.
local ffi = require('ffi')
local C, errors = require('swimring.library'), require('swimring.errors')
local inbox = require('swimring.inbox')

local request = {
    ---Pass this as the output of the C function that starts a request.
    id = ffi.new('uint64_t[1]'),
}

local answer = ffi.new('swimring_answer *[1]')

---Yields, or polls under LuaJIT, until the request ends. The library keeps its timeout.
---@param node swimring.Node
---@param status ffi.cdata* what the function that filled `request.id` has just returned
---@param where string starts the message of an error, as in 'swim.call'
---@return number? number the answer's number, or nil
---@return string|swimring.Error data the answer's bytes, or the error
function request.wait(node, status, where)
    if status ~= C.SWIMRING_OK then return nil, errors.from_status(status, where) end
    local id = tonumber(request.id[0])
    node.request_names[id] = where
    return inbox.wait(node, id, math.huge)
end

---Like `wait` for a request that has started, but returns at once. `on_end` is given the results
---while the inbox is drained, so it must not yield or call the user's code.
function request.watch(node, where, on_end)
    local id = tonumber(request.id[0])
    node.request_names[id] = where
    inbox.watch(node, id, on_end)
end

-- The result is taken even if its fiber was cancelled, so that the library can forget it.
inbox.on(C.SWIMRING_EVENT_COMPLETED, function(node, event)
    local id, names = tonumber(event.number), node.request_names
    local status, where = C.swimring_node_wait(node.handle, id, answer), names[id]
    names[id] = nil
    if status ~= C.SWIMRING_OK then
        return inbox.complete(node, id, nil, errors.from_status(status, where))
    end
    local taken = answer[0]
    local number, data = tonumber(taken.number), ffi.string(taken.data, taken.data_size)
    C.swimring_answer_free(taken)
    inbox.complete(node, id, number, data)
end)

return request
