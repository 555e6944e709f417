-- The one stream of events of all nodes, and the waits that those events end.
local ffi = require('ffi')
local C, host = require('swimring.library'), require('swimring.host')
local errors, handle = require('swimring.errors'), require('swimring.handle')

-- Other fibers get their turn after this many events.
local EVENTS_AT_ONCE = 512
local MAX_SLEEP = 3600

local inbox = {handle = handle.expect(handle.type('swimring_inbox')())}

---The key of the waits that end when any grant of a node lapses, or a singleton unlocks.
inbox.GRANT_ENDED = 'grant ended'

-- Weak, so that a node that the user has let go of is collected.
local nodes = setmetatable({}, {__mode = 'v'})
local handlers = {}

---Sets the handler of a kind of event. It runs while the inbox is drained: it must not yield or
---call the user's code, and the event is freed when it returns.
---@param handler fun(node: swimring.Node, event: ffi.cdata*)
function inbox.on(kind, handler) handlers[kind] = handler end

---Hands an event to its handler, and frees it.
function inbox.dispatch(event)
    local node, handler = nodes[tonumber(event.node_id)], handlers[tonumber(event.kind)]
    if node and handler then
        local ok, err = pcall(handler, node, event)
        if not ok then host.report('handling an event', err) end
    end
    C.swimring_event_free(event)
end

-- No handler polls, so one batch is dispatched before the next is taken.
local batch = ffi.new('swimring_event *[?]', EVENTS_AT_ONCE)

local function drain(timeout)
    local room = EVENTS_AT_ONCE
    repeat
        local count = tonumber(C.swimring_inbox_poll_many(inbox.handle, timeout, batch, room))
        for i = 0, count - 1 do inbox.dispatch(batch[i]) end
        room, timeout = room - count, 0
    until count == 0 or room == 0
    return next(nodes) ~= nil
end

local function is_expecting() return C.swimring_inbox_is_expecting(inbox.handle) end

function inbox.fd() return C.swimring_inbox_fd(inbox.handle) end

function inbox.poll(timeout)
    host.watch(inbox.fd(), drain, is_expecting)
    host.poll(timeout)
end

function inbox.add(node)
    nodes[node.id] = node
    host.watch(inbox.fd(), drain, is_expecting)
end

---Ends the waits for `key`, which then return `...`. Does nothing if there are none.
---@return boolean whether anyone was waiting
function inbox.complete(node, key, ...)
    local wait = node.waits[key]
    if not wait then return false end
    node.waits[key], wait.results, wait.count = nil, {...}, select('#', ...)
    wait.signal:broadcast()
    return true
end

function inbox.deleted() return nil, errors.new('SwimError', 'the swim instance is deleted') end

function inbox.remove(node)
    nodes[node.id] = nil
    for _, wait in pairs(node.waits) do
        if wait.signal then wait.signal:broadcast() end
    end
end

---Ends the draining if no node is left. May yield.
function inbox.stop_if_unused()
    if next(nodes) == nil then host.unwatch() end
end

local function sleep(node, wait, timeout)
    local deadline = host.now() + timeout
    repeat
        wait.signal:wait(math.min(timeout, MAX_SLEEP))
        timeout = deadline - host.now()
    until wait.results or not node.handle or timeout <= 0
end

---Yields, or polls under LuaJIT, until `inbox.complete` is called with this key. Any number of
---callers may wait for one key. Raises if the fiber is cancelled.
---@param key number|string such as the id of a request
---@return any ... what `complete` was given; or `nil, err` after the timeout or a deletion
function inbox.wait(node, key, timeout)
    if not node.handle then return inbox.deleted() end
    local wait = node.waits[key] or {signal = host.signal(), waiters = 0}
    node.waits[key], wait.waiters = wait, wait.waiters + 1
    local ok, err = pcall(sleep, node, wait, timeout)
    wait.waiters = wait.waiters - 1
    if wait.waiters == 0 and not wait.results then node.waits[key] = nil end
    if not ok then error(err, 0) end
    if wait.results then return unpack(wait.results, 1, wait.count) end
    if not node.handle then return inbox.deleted() end
    return nil, errors.new('TimedOut', 'timed out')
end

return inbox
