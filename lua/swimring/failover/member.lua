-- The module on one node: it watches every set's master and answers calls, and may supervise an
-- instance.
local json = require('json')
local args, settings = require('swimring.args'), require('swimring.failover.settings')
local commands = require('swimring.failover.commands')
local handover = require('swimring.failover.handover')
local Peers, Records = require('swimring.failover.peers'), require('swimring.failover.records')
local supervisor = require('swimring.failover.supervisor')

local NAME = 'swimring.failover'
local SWITCH_TIMEOUT = 10

---@class swimring.failover.Member: swimring.failover.Cluster
---@field election swimring.Election
---@field instance swimring.failover.Instance?
---@field is_empty boolean? whether its instance has no data, and waits to create or join the set
local Member = {}
Member.__index = Member

-- What the instances of a set ask of each other.
local REQUESTS = {
    report = function(instance) return instance:report() end,
    isolate = function(instance, request)
        return instance:isolate(request.term, request.sources)
    end,
    catch_up = function(instance, request) return instance.catch_up(request.vclock) end,
    hand_over = function(instance, request)
        local ok, err = pcall(handover.to, instance, request.successor)
        return ok or tostring(err)
    end,
}

---Checks the arguments of a command, and raises if they are wrong.
---@param command string
---@param given {set: any, instance: any, force: any, timeout: any}
---@return table request
function Member.read_command(command, given)
    local where = ('%s.%s'):format(NAME, command)
    if not commands[command] then args.raise(where, 'there is no such command') end
    if command ~= 'switch' then
        return {set = given.set ~= nil and settings.name(given.set, where) or nil}
    end
    return {
        instance = settings.name(given.instance, where),
        force = given.force ~= nil and args.boolean(given.force, where, 'force'),
        timeout = given.timeout == nil and SWITCH_TIMEOUT or args.timeout(given.timeout, where),
    }
end

---@return any result; it raises a failure
function Member:run(command, request) return commands[command](self, request) end

-- The `swimring` program sends JSON, and gets `result` or `error`.
local function answer_program(self, text)
    local ok, result = pcall(function()
        local given = json.decode(text)
        if given.command == 'ping' then return true end
        return self:run(given.command, Member.read_command(given.command, given))
    end)
    return json.encode(ok and {result = result} or {error = tostring(result)})
end

local function answer(self, request)
    if type(request) == 'string' then return answer_program(self, request) end
    if request.op == 'find_data' then
        return {is_empty = self.is_empty, is_writable = self.instance and not box.info.ro}
    end
    if not self.instance then return nil, 'it supervises no instance yet' end
    return REQUESTS[request.op](self.instance, request)
end

---@param s swimring.Instance
---@param election swimring.Election
---@param on_master fun(set: string, master: swimring.failover.Master?)
---@return swimring.failover.Member
function Member.open(s, election, on_master)
    local self = setmetatable({election = election}, Member)
    self.records = Records.open(election, on_master)
    self.peers = Peers.open(s, function(request) return answer(self, request) end)
    return self
end

---Starts to supervise this instance, or takes new settings.
---@param own swimring.failover.Settings
function Member:supervise(own)
    if not self.instance then
        self.instance = supervisor.start(own, self.election, self.records, self.peers)
    end
    self.instance.settings = own
    self.records.changed:broadcast()
end

---@param is_replaced boolean? whether the config now decides `read_only`
function Member:stop_supervising(is_replaced)
    if self.instance then supervisor.stop(self.instance, is_replaced) end
    self.instance = nil
end

function Member:close()
    self:stop_supervising()
    self.peers:close()
    self.records:close()
end

return Member
