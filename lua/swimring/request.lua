-- Waits for what a node finishes later: calls, locks, tickets.
local ffi = require('ffi')
local C, errors = require('swimring.library'), require('swimring.errors')
local host, inbox = require('swimring.host'), require('swimring.inbox')

local MAX_SLEEP = 3600

-- Waits are pooled: collecting a signal costs about as much as a call.
local spare, MAX_SPARE = {}, 1024

local request = {
    ---Pass this as the output of the C function that starts a request.
    id = ffi.new('uint64_t[1]'),
}

---Yields, or polls under LuaJIT, until the request ends. The library keeps its timeout.
---@param node swimring.Node
---@param status ffi.cdata* what the function that filled `request.id` has just returned
---@param where string starts the message of an error, as in 'swim.call'
---@return number? number the answer's number, or nil
---@return string|swimring.Error data the answer's bytes, or the error
function request.wait(node, status, where)
    if status ~= C.SWIMRING_OK then return nil, errors.from_status(status, where) end
    local wait = table.remove(spare) or {signal = host.signal()}
    node.waits[tonumber(request.id[0])], wait.where = wait, where
    while wait.data == nil and node.handle do wait.signal:wait(MAX_SLEEP) end
    local number, data = wait.number, wait.data
    if data == nil then return inbox.deleted() end
    wait.data = nil
    if #spare < MAX_SPARE then table.insert(spare, wait) end
    return number, data
end

---Like `wait`, for a request whose answer is empty.
---@return true?, swimring.Error?
function request.wait_done(node, status, where)
    local number, err = request.wait(node, status, where)
    if not number then return nil, err end
    return true
end

---Like `wait` for a request that has started, but returns at once. `on_end` is given the results
---while the inbox is drained, so it must not yield or call the user's code.
function request.watch(node, where, on_end)
    node.waits[tonumber(request.id[0])] = {where = where, on_end = on_end}
end

inbox.on(C.SWIMRING_EVENT_COMPLETED, function(node, event)
    local id = tonumber(event.number)
    local wait, answer = node.waits[id], event.answer
    if not wait then return end
    node.waits[id] = nil
    if event.status == C.SWIMRING_OK then
        wait.number, wait.data = tonumber(answer.number), ffi.string(answer.data, answer.data_size)
    else
        wait.number, wait.data = nil, errors.from_status(C.swimring_event_check(event), wait.where)
    end
    if wait.signal then wait.signal:broadcast() end
    if wait.on_end then wait.on_end(wait.number, wait.data) end
end)

return request
