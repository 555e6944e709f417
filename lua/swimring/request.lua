-- Waits for what a node finishes later: calls, locks, tickets, and reads and writes of shared data.
local ffi = require('ffi')
local C, errors = require('swimring.library'), require('swimring.errors')
local host, inbox = require('swimring.host'), require('swimring.inbox')

local OK, MAX_SLEEP = C.SWIMRING_OK, 3600

-- Waits are pooled: collecting a signal costs about as much as a call.
local spare, MAX_SPARE = {}, 1024

local request = {
    ---Pass this as the output of the C function that starts a request.
    id = ffi.new('uint64_t[1]'),
}

---Turns a `swimring_answer` into a request's two results. It runs while the inbox is drained.
---@alias swimring.AnswerReader fun(answer: ffi.cdata*): any, any

---@type swimring.AnswerReader
local function read_bytes(answer)
    return tonumber(answer.number), ffi.string(answer.data, answer.data_size)
end

---@type swimring.AnswerReader
function request.read_number(answer) return tonumber(answer.number) end

---@type swimring.AnswerReader
function request.read_done() return true end

---Yields, or polls under LuaJIT, until the request ends. The library keeps its timeout.
---@param node swimring.Node
---@param status ffi.cdata* what the function that filled `request.id` has just returned
---@param where string starts the message of an error, as in 'swim.call'
---@param read? swimring.AnswerReader by default, the answer's number and its bytes
---@return any first nil after a failure
---@return any second the error after a failure
function request.wait(node, status, where, read)
    if status ~= OK then return nil, errors.from_status(status, where) end
    local wait = table.remove(spare) or {signal = host.signal()}
    node.waits[tonumber(request.id[0])] = wait
    wait.where, wait.read, wait.is_done = where, read, false
    while not wait.is_done and node.handle do wait.signal:wait(MAX_SLEEP) end
    if not wait.is_done then return inbox.deleted() end
    local first, second = wait.first, wait.second
    wait.first, wait.second = false, false
    if #spare < MAX_SPARE then spare[#spare + 1] = wait end
    -- A trailing nil would be an argument too many, as in `json.encode(m:list())`.
    if rawequal(second, nil) then return first end
    return first, second
end

---Like `wait`, for a request whose answer is empty.
---@return true?, swimring.Error?
function request.wait_done(node, status, where)
    return request.wait(node, status, where, request.read_done)
end

---Like `wait` for a request that has started, but returns at once. `on_end` is given the results
---while the inbox is drained, so it must not yield or call the user's code.
---@param read? swimring.AnswerReader
---@return table wait which is `on_end`'s third argument
function request.watch(node, where, on_end, read)
    local wait = {where = where, on_end = on_end, read = read}
    node.waits[tonumber(request.id[0])] = wait
    return wait
end

inbox.on(C.SWIMRING_EVENT_COMPLETED, function(node, event)
    local id = tonumber(event.number)
    local wait, first, second = node.waits[id]
    if not wait then return end
    node.waits[id] = nil
    if event.status == OK then
        first, second = (wait.read or read_bytes)(event.answer)
    else
        second = errors.from_status(C.swimring_event_check(event), wait.where)
    end
    if wait.on_end then return wait.on_end(first, second, wait) end
    wait.first, wait.second, wait.is_done = first, second, true
    wait.signal:broadcast()
end)

return request
