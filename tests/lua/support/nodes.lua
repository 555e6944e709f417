-- Nodes of the module under test, in this process. Each test file has a network namespace to
-- itself, so ports are simply counted.
local t = require('support.test')

local name = os.getenv('MODULE') or 'swimring'
local nodes = {module = require(name), is_stock = name == 'swim'}

local last_port, last_id = 10000, 0

function nodes.port()
    last_port = last_port + 1
    return last_port
end

function nodes.uri() return '127.0.0.1:' .. nodes.port() end

-- No group reads the same backwards, so a wrong byte order shows.
function nodes.uuid()
    last_id = last_id + 1
    return ('a1b2c3d4-e5f6-4718-893a-%012x'):format(last_id)
end

-- A table with the entries of all the arguments; later ones win.
function nodes.merge(...)
    local merged = {}
    for i = 1, select('#', ...) do
        for key, value in pairs(select(i, ...) or {}) do merged[key] = value end
    end
    return merged
end

-- An instance that is deleted when the case ends.
function nodes.new(options)
    local s = assert(nodes.module.new(options))
    t.defer(function() pcall(function() s:delete() end) end)
    return s
end

-- A node whose timers never fire during a test.
function nodes.quiet(options)
    local timers = {heartbeat_rate = 3600, ack_timeout = 3600}
    return nodes.new(nodes.merge({uri = nodes.uri(), uuid = nodes.uuid()}, timers, options))
end

-- A node that gossips quickly, and accuses nobody however loaded the machine is.
function nodes.lively(options)
    return nodes.quiet(nodes.merge({heartbeat_rate = 0.02, ack_timeout = 30}, options))
end

-- Lets two nodes meet; returns what each holds of the other.
function nodes.join(a, b)
    assert(a:probe_member(b:self():uri()))
    local function find(s, other)
        return t.wait('the nodes meet', function() return s:member_by_uuid(other:self():uuid()) end)
    end
    return find(a, b), find(b, a)
end

-- Adds a member that does not exist.
function nodes.add(s)
    local uuid = nodes.uuid()
    assert(s:add_member({uuid = uuid, uri = nodes.uri()}))
    return s:member_by_uuid(uuid)
end

return nodes
