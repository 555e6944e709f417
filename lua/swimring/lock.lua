-- Locks that are taken by name: `e:lock`, the grant that it returns, and `e:with_lock`.
-- See docs/ring.md.
local ffi = require('ffi')
local C, election = require('swimring.library'), require('swimring.election')
local args, errors = require('swimring.args'), require('swimring.errors')
local request = require('swimring.request')

local OK = C.SWIMRING_OK

---@class swimring.Grant
---@field fence integer higher than that of every earlier grant of its name
---@field _handle ffi.cdata*? until the unlock. Its finalizer unlocks, and runs no Lua
---@field _election swimring.Election so that a grant keeps its node alive
local grant_methods = {}
local Grant = {
    __index = grant_methods,
    __serialize = function(grant) return {fence = grant.fence, is_held = grant:is_held()} end,
}

local function check(grant, where)
    if getmetatable(grant) == Grant then return grant._handle end
    args.raise(where, 'first argument is not a grant')
end

local function free(handle) C.swimring_grant_free(ffi.gc(handle, nil)) end

---The seconds that the grant lasts if no renewal comes, or 0 if it is not held.
---@return number
function grant_methods:held_for()
    return C.swimring_grant_held_for(check(self, 'grant:held_for'))
end

---Whether the grant is valid now. It reads the clock, so it is right even in a fiber that has not
---yielded for a long time.
---@return boolean
function grant_methods:is_held()
    return C.swimring_grant_held_for(check(self, 'grant:is_held')) > 0
end

---Whether `election:revoke_lock` has stopped its renewal. Finish within `held_for`, and unlock.
---@return boolean
function grant_methods:is_revoked()
    return C.swimring_grant_is_revoked(check(self, 'grant:is_revoked'))
end

---Ends the grant, without a yield. It fails if that had lapsed, so that others may have had the
---lock meanwhile.
---@return true?, swimring.Error?
function grant_methods:unlock()
    local handle = check(self, 'grant:unlock')
    if not handle then
        return nil, errors.new('NotHeld', 'grant.unlock: the grant is unlocked already')
    end
    self._handle = nil
    local status = C.swimring_grant_unlock(handle)
    free(handle)
    return errors.result(status, 'grant.unlock')
end

local started, out = ffi.new('swimring_started'), ffi.new('swimring_grant *[1]')

-- Freeing the handle withdraws the request, or unlocks if the grant has just arrived. So a fiber
-- that is cancelled while it waits is left holding nothing.
local function wait_for_fence(node, handle, where)
    request.id[0] = started.request
    local ok, fence, err = pcall(request.wait, node, OK, where)
    if ok and fence then return fence end
    free(handle)
    if not ok then error(fence, 0) end
    return nil, err
end

local function lock(e, name, timeout, method, where)
    election.check(e, method)
    name, timeout = args.text(name, method, 'name'), args.timeout(timeout, method)
    if not e._handle then return election.closed() end
    local status = C.swimring_election_lock_or_start(e._handle, name, timeout, nil, started, out)
    if status ~= OK then return nil, errors.from_status(status, where) end
    local handle, fence, err = ffi.gc(out[0], C.swimring_grant_free), tonumber(started.number)
    if started.request ~= 0 then fence, err = wait_for_fence(e._node, handle, where) end
    if not fence then return nil, err end
    return setmetatable({fence = fence, _handle = handle, _election = e}, Grant)
end

---@class swimring.Election
local methods = election.methods

---Waits for the lock of the ring of this name. Keep the grant: it unlocks when it is collected.
---@param name string
---@param timeout? number seconds; for ever by default. With 0 it gets a free lock, and times out
---as soon as another is known to hold it
---@return swimring.Grant?, swimring.Error?
function methods:lock(name, timeout)
    return lock(self, name, timeout, 'election:lock', 'election.lock')
end

local function unlock_after(grant, ok, ...)
    local unlocked, err = grant:unlock()
    if not ok then error((...), 0) end
    if not unlocked then return nil, err end
    return true, ...
end

---Runs `fn(fence)` under the lock of this name, and unlocks even if it raises. It fails if the lock
---was not granted in time, or lapsed before `fn` returned.
---@param name string
---@param timeout number? as for `lock`
---@param fn fun(fence: integer): ...
---@return true?, ... the results of `fn`, or the error
function methods:with_lock(name, timeout, fn)
    local method = 'election:with_lock'
    election.check(self, method)
    if type(fn) ~= 'function' then args.raise(method, 'expected function after timeout') end
    local grant, err = lock(self, name, timeout, method, 'election.with_lock')
    if not grant then return nil, err end
    return unlock_after(grant, pcall(fn, grant.fence))
end
