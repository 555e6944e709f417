-- Calls to the instances of a set, by name.
local fiber = require('fiber')
local host, swimring = require('swimring.host'), require('swimring')

local SERVICE = 'swimring.failover'
local TIMEOUT = 0.5

---@class swimring.failover.Peers
---@field service swimring.Service
local Peers = {}
Peers.__index = Peers

---@param s swimring.Instance
---@param handler fun(request: any): any
---@return swimring.failover.Peers
function Peers.open(s, handler)
    local service, err = s:service(SERVICE)
    if not service then error(err, 0) end
    service:on_call(function(_, request) return handler(request) end)
    return setmetatable({service = service}, Peers)
end

function Peers:close() self.service:close() end

---@return any reply
---@return swimring.Error?
function Peers:call(name, request, timeout)
    return self.service:call(swimring.uuid_of(name), request, timeout or TIMEOUT)
end

---Asks all at once, and returns the answers that came in time.
---@param instances string[]
---@param request table
---@param patience? fun(replies: table): number? how much longer the rest are worth waiting for
---@return table<string, swimring.failover.Report>
function Peers:survey(instances, request, patience)
    local arrivals, replies = fiber.channel(#instances), {}
    for _, name in ipairs(instances) do
        host.spawn('swimring survey', function()
            arrivals:put({name, (self:call(name, request))})
        end)
    end
    local deadline = host.now() + TIMEOUT
    for _ = 1, #instances do
        local arrival = arrivals:get(math.max(deadline - host.now(), 0))
        if not arrival then break end
        if type(arrival[2]) == 'table' then replies[arrival[1]] = arrival[2] end
        deadline = math.min(deadline, host.now() + (patience and patience(replies) or TIMEOUT))
    end
    return replies
end

return Peers
