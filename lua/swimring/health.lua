-- How the node itself is doing: its figures, its join and the notices about it.
local ffi = require('ffi')
local C, handle = require('swimring.library'), require('swimring.handle')
local args, errors = require('swimring.args'), require('swimring.errors')
local inbox, instance = require('swimring.inbox'), require('swimring.instance')

---@class swimring.Instance
local methods = instance.methods

local new_stats, free_stats = handle.type('swimring_stats')

local health = {}

---Calls `visit` with each `swimring_stat` of a running node. The row lasts only for that call.
---@param node swimring.Node
---@param visit fun(name: string, value: number, row: ffi.cdata*)
function health.each_stat(node, visit)
    local rows, index = handle.expect(new_stats(node.handle)), 0
    local row = C.swimring_stats_at(rows, index)
    while row ~= nil do
        visit(ffi.string(row.name), tonumber(row.value), row)
        index = index + 1
        row = C.swimring_stats_at(rows, index)
    end
    free_stats(rows)
end

---The node's counters and gauges. A figure with labels is a table: `stats.drops.malformed`.
---@return table<string, number|table<string, number>>
function methods:stats()
    -- It has no rows while all is well, which is just when it is looked at.
    local stats = {packets_unreadable = {}}
    health.each_stat(instance.check(self, 'swim:stats'), function(name, value, row)
        if row.label == nil then
            stats[name] = value
        else
            stats[name] = stats[name] or {}
            stats[name][ffi.string(row.label)] = value
        end
    end)
    return stats
end

---Waits until the node has met another member and shows that member's table. The error says why it
---may not have; the node goes on trying.
---@param timeout? number seconds; for ever by default
---@return true?, swimring.Error?
function methods:wait_joined(timeout)
    local node = instance.check(self, 'swim:wait_joined')
    timeout = args.timeout(timeout, 'swim:wait_joined')
    if node.has_joined then return true end
    local ok, err = inbox.wait(node, 'joined', timeout)
    if ok or not node.handle then return ok, err end
    local status = C.swimring_node_wait_joined(node.handle, 0)
    if status ~= C.SWIMRING_OK then return nil, errors.from_status(status, 'swim.wait_joined') end
    -- It joined at the last moment, and the notice is on its way behind the table.
    return inbox.wait(node, 'joined', math.huge)
end

-- A repeated notice moves to the back, so the last of 'stalled' and 'resumed' is the true one.
local function notify(node, notice, details)
    node.notice_triggers:withdraw(notice)
    node.notice_triggers:post(notice, details or {})
end

inbox.on(C.SWIMRING_EVENT_JOINED, function(node)
    node.has_joined = true
    inbox.complete(node, 'joined', true)
    notify(node, 'joined')
end)

inbox.on(C.SWIMRING_EVENT_DECLARED_DEAD, function(node) notify(node, 'declared_dead') end)
inbox.on(C.SWIMRING_EVENT_STALLED, function(node) notify(node, 'stalled') end)
inbox.on(C.SWIMRING_EVENT_RESUMED, function(node) notify(node, 'resumed') end)

inbox.on(C.SWIMRING_EVENT_DUPLICATE_UUID, function(node, event)
    notify(node, 'duplicate_uuid', {uri = ffi.string(event.data), yielded = event.number == 1})
end)

return health
