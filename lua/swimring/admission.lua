-- The leader's knowledge of an election's rings, and its control of admission.
local ffi = require('ffi')
local C, host = require('swimring.library'), require('swimring.host')
local args, errors = require('swimring.args'), require('swimring.errors')
local election, inbox = require('swimring.election'), require('swimring.inbox')
local request = require('swimring.request')

---@class swimring.Election
local methods = election.methods

---@param method 'holder'|'lock_holder'|'lock_info'|'delete_ring'
local function ask_about(e, method, ring, timeout)
    local where = 'election:' .. method
    election.check(e, where)
    ring, timeout = args.text(ring, where, 'name'), args.timeout(timeout, where)
    if not e._handle then return election.closed() end
    local start = C['swimring_election_start_' .. method]
    local status = start(e._handle, ring, timeout, nil, request.id)
    return request.wait(e._node, status, 'election.' .. method)
end

local function ask_holder(e, method, ring, timeout)
    local ok, data = ask_about(e, method, ring, timeout)
    if not ok then return nil, data end
    return data ~= '' and host.uuid(data) or nil
end

---Asks the leader who had a ring's token when it last heard, without joining the ring.
---@param ring string its name
---@param timeout? number seconds; for ever by default
---@return swimring.Uuid? holder nil, and no error, if the ring has no members
---@return swimring.Error?
function methods:holder(ring, timeout) return ask_holder(self, 'holder', ring, timeout) end

---Who held a ring's lock at some moment during the call, without joining the ring.
---@param ring string its name
---@param timeout? number seconds; for ever by default
---@return swimring.Uuid? holder nil, and no error, if the lock was free
---@return swimring.Error?
function methods:lock_holder(ring, timeout)
    return ask_holder(self, 'lock_holder', ring, timeout)
end

---@class swimring.LockInfo
---@field state 'free'|'held'|'revoked'|'unreachable'
---@field holder swimring.Uuid? who holds it or, if it is unreachable, may hold it
---@field fence integer? nil if it is free or unreachable
---@field age number? the seconds since that grant
---@field waiters swimring.Uuid[] the members that wait for the lock or for tickets

local LOCK_STATES = {[0] = 'free', 'held', 'revoked', 'unreachable'}
local lock_info = ffi.new('swimring_lock_info')

---Who held a ring's lock at some moment during the call, and who waited. It joins no ring.
---@param ring string its name
---@param timeout? number seconds; for ever by default
---@return swimring.LockInfo?, swimring.Error?
function methods:lock_info(ring, timeout)
    local ok, data = ask_about(self, 'lock_info', ring, timeout)
    if not ok then return nil, data end
    assert(C.swimring_lock_info_read(data, #data, lock_info))
    local lock = {state = LOCK_STATES[tonumber(lock_info.state)], waiters = {}}
    if lock.state ~= 'free' then lock.holder = host.uuid(lock_info.holder) end
    if lock_info.fence > 0 then
        lock.fence, lock.age = tonumber(lock_info.fence), lock_info.age_seconds
    end
    -- They end the data. A pointer into it would not keep it from being collected.
    for left = tonumber(lock_info.waiter_count), 1, -1 do
        table.insert(lock.waiters, host.uuid(data:sub(-16 * left, -16 * left + 15)))
    end
    return lock
end

---Stops the renewal of the grant with this fence, whoever holds it, and waits until that grant has
---ended. That takes at most its holder's `session_ttl`. A grant that is over already is no error.
---@param ring string its name
---@param fence integer
---@param timeout? number seconds; for ever by default
---@return true?, swimring.Error?
function methods:revoke_lock(ring, fence, timeout)
    local where = 'election:revoke_lock'
    election.check(self, where)
    ring, timeout = args.text(ring, where, 'name'), args.timeout(timeout, where)
    fence = args.natural(fence, where, 'fence')
    if not self._handle then return election.closed() end
    local start = C.swimring_election_start_revoke_lock
    local status = start(self._handle, ring, fence, timeout, nil, request.id)
    return request.wait_done(self._node, status, 'election.revoke_lock')
end

---@class swimring.RingInfo
---@field name string
---@field members swimring.Uuid[] those of its saved view
---@field has_counter boolean whether it has issued tickets, and so stays until it is deleted

local info = ffi.new('swimring_ring_info')

---Asks the leader for the rings that have members or a ticket counter, in the order of their names.
---@param timeout? number seconds; for ever by default
---@return swimring.RingInfo[]?, swimring.Error?
function methods:rings(timeout)
    election.check(self, 'election:rings')
    timeout = args.timeout(timeout, 'election:rings')
    if not self._handle then return election.closed() end
    local status = C.swimring_election_start_rings(self._handle, timeout, nil, request.id)
    local ok, data = request.wait(self._node, status, 'election.rings')
    if not ok then return nil, data end
    local rings, offset = {}, 0
    while offset < #data do
        local rest = ffi.cast('const uint8_t *', data) + offset
        offset = offset + tonumber(C.swimring_ring_info_read(rest, #data - offset, info))
        local ring = {name = ffi.string(info.name), members = {}, has_counter = info.has_counter}
        for i = 1, tonumber(info.member_count) do
            ring.members[i] = host.uuid(info.members + (i - 1) * 16)
        end
        table.insert(rings, ring)
    end
    return rings
end

---Deletes a ring's counter and cargo, so that its tickets start at 0 again. A ring that has members
---is refused, and one that does not exist is no error.
---@param ring string its name
---@param timeout? number seconds; for ever by default
---@return true?, swimring.Error?
function methods:delete_ring(ring, timeout)
    local ok, err = ask_about(self, 'delete_ring', ring, timeout)
    if not ok then return nil, err end
    return true
end

---While this member leads, `handler` decides whether each newcomer may join a ring. One that
---raises refuses. A refused member is asked about again after a lease. With nil, all are admitted.
---@param handler? fun(member: swimring.Member): boolean
---@return true?, swimring.Error?
function methods:on_admit(handler)
    election.check(self, 'election:on_admit')
    handler = args.handler(handler, 'election:on_admit')
    if not self._handle then return election.closed() end
    self._handlers.on_admit = handler
    local status = C.swimring_election_screen_applicants(self._handle, handler ~= nil)
    return errors.result(status, 'election.on_admit')
end

---On the leader: removes a member from every ring until it restarts. Its grants lapse within its
---`session_ttl`, even if it cannot be told.
---@param uuid swimring.Uuid
---@return true?, swimring.Error?
function methods:evict(uuid)
    election.check(self, 'election:evict')
    uuid = args.uuid(uuid, 'election:evict') or args.raise('election:evict', 'expected a UUID')
    if not self._handle then return election.closed() end
    return errors.result(C.swimring_election_evict(self._handle, uuid), 'election.evict')
end

local function decide(e, handler, member, uuid)
    local ok, verdict = host.call(handler, member)
    if not ok then host.report('the admission handler', verdict) end
    -- `box.NULL` equals nil, yet counts as true.
    local admits = ok and verdict ~= nil and verdict ~= false
    if e._handle then C.swimring_election_admit(e._handle, uuid, admits) end
end

inbox.on(C.SWIMRING_EVENT_APPLICANT, function(node, event)
    local e = election.named(node, ffi.string(event.data))
    local handler = e and e._handlers.on_admit
    if not handler then return end
    local member, uuid = election.member(node, event.member), ffi.string(event.member.uuid, 16)
    host.spawn('swimring admission handler', decide, e, handler, member, uuid)
end)
