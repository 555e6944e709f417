-- A node of either module in any process, driven through plain values.
local Process = require('support.process')
local nodes, t = require('support.nodes'), require('support.test')

local Remote = {}
Remote.__index = Remote

-- Starts a node. `options` are those of `new`, plus `codec` and `payload`.
function Remote.new(process, module, options)
    options = nodes.merge({uri = nodes.uri(), uuid = nodes.uuid()}, options)
    local self = {process = process, uri = options.uri, uuid = options.uuid}
    self.key = 'node ' .. nodes.uuid()
    process:call(function(key, name, cfg)
        local codec, payload = cfg.codec, cfg.payload
        cfg.codec, cfg.payload = nil, nil
        local s, history = assert(require(name).new(cfg)), {}
        if codec then assert(s:set_codec(codec)) end
        if payload then assert(s:set_payload_raw(payload)) end
        s:on_member_event(function(member)
            local uuid = tostring(member:uuid())
            history[uuid] = history[uuid] or {}
            history[uuid][member:status()] = history[uuid][member:status()] or
                require('clock').monotonic()
        end)
        package.loaded[key] = {s = s, history = history}
    end, self.key, module, options)
    if process == Process.here then t.defer(function() pcall(self.call, self, 'delete') end) end
    return setmetatable(self, Remote)
end

-- Calls a method of the instance, and raises the error that it returns.
function Remote:call(method, ...)
    return self.process:call(function(key, name, ...)
        local s = package.loaded[key].s
        local result, err = s[name](s, ...)
        assert(not err, tostring(err))
        return result
    end, self.key, method, ...)
end

-- What this node holds of `other`; an empty table if nothing.
function Remote:view(other)
    return self.process:call(function(key, uuid)
        local member = package.loaded[key].s:member_by_uuid(uuid)
        return member and {
            status = member:status(), uri = member:uri(), payload = member:payload_str(),
            version = tonumber(member:incarnation().version),
        } or {}
    end, self.key, other.uuid)
end

-- For each status that this node has reported of `other`, the monotonic time when it first did.
function Remote:history(other)
    return self.process:call(function(key, uuid)
        return package.loaded[key].history[uuid] or {}
    end, self.key, other.uuid)
end

-- Waits until this node's view of `other` has these fields; by default, until it is alive.
function Remote:expect(other, fields)
    for name, value in pairs(fields or {status = 'alive'}) do
        local what = ('%s sees %s with %s %.20s'):format(self.uri, other.uri, name, value)
        t.wait(what, function() return self:view(other)[name] == value end)
    end
end

-- Waits until this node has reported `other` with this status; returns when it did.
function Remote:expect_report(other, status)
    local what = ('%s reports %s as %s'):format(self.uri, other.uri, status)
    return t.wait(what, function() return self:history(other)[status] end)
end

function Remote:add(other) self:call('add_member', {uri = other.uri, uuid = other.uuid}) end

-- Waits until each of the nodes sees all of them alive.
function Remote.converge(all)
    for _, node in ipairs(all) do
        for _, other in ipairs(all) do node:expect(other) end
    end
end

-- Introduces every node to the first, and waits for the cluster.
function Remote.form(all)
    for i = 2, #all do all[i]:add(all[1]) end
    Remote.converge(all)
    return all
end

-- A process for stock nodes. The case fails if they log anything, since all they log is errors.
function Remote.stock_process()
    local process = Process.start()
    t.defer(function() t.eq(process:log(), '', 'the log of the stock nodes') end)
    return process
end

return Remote
