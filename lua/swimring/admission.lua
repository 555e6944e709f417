-- The leader's say in who is in an election's rings. See docs/ring.md.
local C, host = require('swimring.library'), require('swimring.host')
local args, errors = require('swimring.args'), require('swimring.errors')
local election, inbox = require('swimring.election'), require('swimring.inbox')
local ffi = require('ffi')

---@class swimring.Election
local methods = election.methods

---While this member leads, `handler` decides whether each newcomer may join a ring. One that
---raises refuses. A refused member is asked about again after a lease. With nil, all are admitted.
---@param handler? fun(member: swimring.Member): boolean
---@return true?, swimring.Error?
function methods:on_admit(handler)
    election.check(self, 'election:on_admit')
    if handler ~= nil and type(handler) ~= 'function' then
        args.raise('election:on_admit', 'expected function handler')
    end
    if not self._handle then return election.closed() end
    local node = self._node
    self._admit = handler ~= nil and handler or nil
    node:anchor(self._key, self._admit)
    self._on_close.on_admit = function() node:anchor(self._key, nil) end
    local status = C.swimring_election_screen_applicants(self._handle, self._admit ~= nil)
    return errors.result(status, 'election.on_admit')
end

---On the leader: removes a member from every ring until it restarts. Its grants lapse within a
---lease, even if it cannot be told.
---@param uuid swimring.Uuid
---@return true?, swimring.Error?
function methods:evict(uuid)
    election.check(self, 'election:evict')
    uuid = args.uuid(uuid, 'election:evict') or args.raise('election:evict', 'expected a UUID')
    if not self._handle then return election.closed() end
    return errors.result(C.swimring_election_evict(self._handle, uuid), 'election.evict')
end

local function decide(e, handler, member, uuid)
    local ok, verdict = pcall(handler, member)
    if not ok then host.report('the admission handler', verdict) end
    -- `box.NULL` equals nil, yet counts as true.
    local admits = ok and verdict ~= nil and verdict ~= false
    if e._handle then C.swimring_election_admit(e._handle, uuid, admits) end
end

inbox.on(C.SWIMRING_EVENT_APPLICANT, function(node, event)
    local e = election.named(node, ffi.string(event.data))
    if not (e and e._admit) then return end
    local member, uuid = election.member(node, event.member), ffi.string(event.member.uuid, 16)
    host.spawn('swimring admission handler', decide, e, e._admit, member, uuid)
end)
