-- Locks, tickets and cargo: `e:ring` and the object that it returns. See docs/ring.md.
local ffi = require('ffi')
local C, host = require('swimring.library'), require('swimring.host')
local args, errors = require('swimring.args'), require('swimring.errors')
local election, handle = require('swimring.election'), require('swimring.handle')
local inbox, request = require('swimring.inbox'), require('swimring.request')
local resource, Triggers = require('swimring.resource'), require('swimring.triggers')

local new_ring, free_ring = handle.type('swimring_ring')
local OK, MAX_CARGO = C.SWIMRING_OK, C.SWIMRING_MAX_CARGO
local DEFAULT_PAUSE = 0.01

local Ring = resource.class('ring', function(r) return r:view() or {} end)
local check, closed = Ring.check, Ring.closed

---@class swimring.Ring: swimring.Resource
local methods = Ring.methods
local natural = args.natural

---@class swimring.Election
local election_methods = election.methods

---Joins a ring, without waiting to be admitted. While it is open, its name gives the same object.
---@param name string
---@return swimring.Ring?, swimring.Error?
function election_methods:ring(name)
    election.check(self, 'election:ring')
    name = args.text(name, 'election:ring', 'name')
    if not self._handle then return election.closed() end
    local opened, status = new_ring(self._handle, name)
    if not opened then return nil, errors.from_status(status, 'election.ring') end
    local node, id = self._node, tonumber(C.swimring_ring_id(opened))
    if node.resources[id] then
        free_ring(opened)
        return node.resources[id]
    end
    return Ring.new(node, id, opened, {
        on_change = Triggers.new('swimring view handler'),
        on_lapse = Triggers.new('swimring lapse handler'),
        on_jump = Triggers.new('swimring jump handler'),
    }, self)
end

-- Shared by all calls, each of which reads it before it yields. Its `request` is 0 if the call was
-- answered at once.
local started = ffi.new('swimring_started')

-- A fiber that is cancelled while it waits must not be left holding the lock.
local function wait_for_number(r, where)
    local id = started.request
    request.id[0] = id
    local ok, number, err = pcall(request.wait, r._node, OK, where)
    if not ok then
        C.swimring_ring_cancel(r._handle, id)
        error(number, 0)
    end
    if not number then return nil, err end
    return number
end

local function number_of(r, status, where)
    if status ~= OK then return nil, errors.from_status(status, where) end
    if started.request == 0 then return tonumber(started.number) end
    return wait_for_number(r, where)
end

---Waits for the lock. A call that times out has taken no number.
---@param timeout? number seconds; for ever by default
---@return integer? fence higher than that of every earlier grant
---@return swimring.Error?
function methods:lock(timeout)
    local ring = check(self, 'ring:lock')
    timeout = args.timeout(timeout, 'ring:lock')
    if not ring then return closed() end
    return number_of(self, C.swimring_ring_lock_or_start(ring, timeout, nil, started), 'ring.lock')
end

---Ends a grant. It fails if that had lapsed, so that others may have had the lock meanwhile.
---@param fence integer
---@return true?, swimring.Error?
function methods:unlock(fence)
    local ring = check(self, 'ring:unlock')
    fence = natural(fence, 'ring:unlock', 'fence')
    if not ring then return closed() end
    return errors.result(C.swimring_ring_unlock(ring, fence), 'ring.unlock')
end

local function unlock_after(r, fence, ok, ...)
    local unlocked, err = r:unlock(fence)
    if not ok then error((...), 0) end
    if not unlocked then return nil, err end
    return true, ...
end

---Runs `fn(fence)` under the lock, and unlocks even if it raises. It fails if the lock was not
---granted in time, or lapsed before `fn` returned.
---@param timeout number? seconds to wait for the lock; nil for ever
---@param fn fun(fence: integer): ...
---@return true?, ... the results of `fn`, or the error
function methods:with_lock(timeout, fn)
    check(self, 'ring:with_lock')
    if type(fn) ~= 'function' then
        args.raise('ring:with_lock', 'expected function after timeout')
    end
    local fence, err = self:lock(timeout)
    if not fence then return nil, err end
    return unlock_after(self, fence, pcall(fn, fence))
end

---The seconds that a grant lasts if no renewal comes, or 0 if it is not held.
---@param fence integer
---@return number
function methods:held_for(fence)
    local ring = check(self, 'ring:held_for')
    return C.swimring_ring_held_for(ring, natural(fence, 'ring:held_for', 'fence'))
end

---Whether a grant is valid now. It reads the clock, so it is right even in a fiber that has not
---yielded for a long time.
---@param fence integer
---@return boolean
function methods:is_held(fence)
    local ring = check(self, 'ring:is_held')
    return C.swimring_ring_held_for(ring, natural(fence, 'ring:is_held', 'fence')) > 0
end

---Whether `election:revoke_lock` has stopped a grant's renewal.
---@param fence integer
---@return boolean
function methods:is_revoked(fence)
    local ring = check(self, 'ring:is_revoked')
    return C.swimring_ring_is_revoked(ring, natural(fence, 'ring:is_revoked', 'fence'))
end

---Takes `count` numbers in a row. It yields only if it has to wait, and a call that times out has
---taken none.
---@param count? integer 1 by default
---@param timeout? number seconds; for ever by default
---@return integer? first
---@return swimring.Error?
function methods:ticket(count, timeout)
    local ring = check(self, 'ring:ticket')
    count = count == nil and 1 or natural(count, 'ring:ticket', 'count')
    timeout = args.timeout(timeout, 'ring:ticket')
    if not ring then return closed() end
    local status = C.swimring_ring_ticket_or_start(ring, count, timeout, nil, started)
    return number_of(self, status, 'ring.ticket')
end

local buffer, size = nil, ffi.new('size_t[1]')

---The cargo at the token's last visit, which is current under the lock. It starts empty.
---@return string?, swimring.Error?
function methods:cargo()
    local ring = check(self, 'ring:cargo')
    if not ring then return closed() end
    buffer = buffer or ffi.new('uint8_t[?]', MAX_CARGO)
    local status = C.swimring_ring_cargo(ring, buffer, MAX_CARGO, size)
    if status ~= OK then return nil, errors.from_status(status, 'ring.cargo') end
    return ffi.string(buffer, size[0])
end

---Replaces the cargo, under the lock.
---@param fence integer
---@param data string up to 64 KiB
---@return true?, swimring.Error?
function methods:set_cargo(fence, data)
    local ring = check(self, 'ring:set_cargo')
    fence = natural(fence, 'ring:set_cargo', 'fence')
    if type(data) ~= 'string' then args.raise('ring:set_cargo', 'expected string cargo') end
    if not ring then return closed() end
    return errors.result(C.swimring_ring_set_cargo(ring, fence, data, #data), 'ring.set_cargo')
end

local function run_token_handler(r, handler, fence)
    local cargo, err = r:cargo()
    if not cargo then error(err, 0) end
    local ok, result = host.call(handler, cargo, fence)
    if not ok then error(result, 0) end
    if result == nil or not r._handle then return end
    ok, err = r:set_cargo(fence, result)
    if not ok then error(err, 0) end
end

local function start_turn(r, turns, pause)
    local status = C.swimring_ring_start_turn(r._handle, pause, nil, request.id)
    if status ~= OK then return nil, errors.from_status(status, 'ring.on_token') end
    turns.request = request.id[0]
    local function take_turn(fence)
        turns.request = nil
        if fence and r._handlers.on_token == turns and r:is_held(fence) then
            local ok, err = pcall(run_token_handler, r, turns.handler, fence)
            if not ok then host.report('the token handler', err) end
        end
        if fence then r:unlock(fence) end
        if r._handlers.on_token == turns then assert(start_turn(r, turns, turns.pause)) end
    end
    request.watch(r._node, 'ring.on_token', function(fence)
        host.spawn('swimring token handler', take_turn, fence)
    end)
    return true
end

---Keeps the token circulating: at each turn `handler` runs under the lock, and what it returns
---replaces the cargo, unless that is nil. A nil handler stops it.
---@param handler? fun(cargo: string, fence: integer): string?
---@param pause? number seconds between a turn and asking for the next; 0.01
---@return true?, swimring.Error?
function methods:on_token(handler, pause)
    local ring = check(self, 'ring:on_token')
    handler = args.handler(handler, 'ring:on_token')
    pause = args.number(pause == nil and DEFAULT_PAUSE or pause, 'ring:on_token', 'pause')
    if not (pause >= 0 and pause < math.huge) then
        args.raise('ring:on_token', 'pause must be 0 or more seconds')
    end
    if not ring then return closed() end
    local old = self._handlers.on_token
    if old and old.request then C.swimring_ring_cancel(ring, old.request) end
    local turns = handler and {handler = handler, pause = pause}
    self._handlers.on_token = turns
    if not turns then return true end
    return start_turn(self, turns, 0)
end

---@class swimring.RingView
---@field epoch {term: integer, serial: integer}
---@field members swimring.Uuid[] in the order in which the token travels
---@field predecessor swimring.Uuid
---@field successor swimring.Uuid
---@field last_jump {from: integer, to: integer}? the latest gap in the tickets

---The ring's members; nil while this one is not among them.
---@return swimring.RingView?
function methods:view()
    local raw = C.swimring_ring_get_view(check(self, 'ring:view'))
    if raw == nil then return nil end
    local view = {
        epoch = {term = tonumber(raw.term), serial = tonumber(raw.serial)},
        members = {},
        predecessor = host.uuid(raw.predecessor),
        successor = host.uuid(raw.successor),
    }
    for i = 1, tonumber(raw.member_count) do
        view.members[i] = host.uuid(raw.members + (i - 1) * 16)
    end
    if raw.jump_to > 0 then
        view.last_jump = {from = tonumber(raw.jump_from), to = tonumber(raw.jump_to)}
    end
    C.swimring_ring_view_free(raw)
    return view
end

---Like `s:on_member_event`, for changes of view. The view is nil outside the ring.
---A slow trigger gets only the latest news, here and below.
---@overload fun(self, trigger: fun(view: swimring.RingView?)): function
function methods:on_change(...) return Ring.set_trigger(self, 'on_change', ...) end

---The same for a grant that ended without an unlock.
---@overload fun(self, trigger: fun(fence: integer)): function
function methods:on_lapse(...) return Ring.set_trigger(self, 'on_lapse', ...) end

---The same for tickets that were skipped after a loss: `to` is the first one after the gap.
---@overload fun(self, trigger: fun(from: integer, to: integer)): function
function methods:on_jump(...) return Ring.set_trigger(self, 'on_jump', ...) end

---Unlocks, fails the calls that wait, and leaves. With a timeout it waits until the leader has this
---member's numbers and cargo, after which the process can exit and leave no gap. The ring is closed
---even if that fails.
---@param timeout? number seconds; by default it does not yield
---@return true?, swimring.Error?
function methods:close(timeout)
    local ring, node = check(self, 'ring:close'), self._node
    local seconds = timeout ~= nil and args.timeout(timeout, 'ring:close')
    if not ring then return true end
    resource.detach(self)
    local status = seconds and C.swimring_ring_start_leave(ring, seconds, nil, request.id)
    free_ring(ring)
    if not status then return true end
    return request.wait_done(node, status, 'ring.close')
end

local function on_ring_event(kind, name, read)
    inbox.on(kind, function(node, event)
        if kind == C.SWIMRING_EVENT_RING_LAPSE then inbox.complete(node, inbox.GRANT_ENDED) end
        local r = node.resources[tonumber(event.ring_id)]
        if not r or r._triggers[name]:is_empty() then return end
        local subject, news = read(r, event)
        r._triggers[name]:post(subject, news, r)
    end)
end

on_ring_event(C.SWIMRING_EVENT_RING_VIEW, 'on_change', methods.view)
on_ring_event(C.SWIMRING_EVENT_RING_LAPSE, 'on_lapse', function(_, e) return tonumber(e.number) end)
on_ring_event(C.SWIMRING_EVENT_RING_JUMP, 'on_jump', function(_, e)
    return tonumber(e.previous), tonumber(e.number)
end)
