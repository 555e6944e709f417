-- Tarantool's queue of synchronous transactions that wait for a quorum.
local ffi, fiber = require('ffi'), require('fiber')
local host = require('swimring.host')

local queue = {}

local QUORUM, TIMEOUT = 'replication_synchro_quorum', 'replication_synchro_timeout'
-- No set reaches this quorum, and no transaction this age.
local NEVER = {[QUORUM] = 31, [TIMEOUT] = 1e9}
local AT_ONCE = {[QUORUM] = 1, [TIMEOUT] = 1e-3}

-- For each option that is overridden, the configured value and the one that replaces it.
local configured, overrides = {}, {}

-- While the quorum is overridden: Tarantool's own `box.cfg` call, and what others have asked of it.
local box_cfg, deferred

local function set(option, value)
    (box_cfg or getmetatable(box.cfg).__call)(box.cfg, {[option] = value})
end

-- Tarantool acts on either option at once, so a reload would decide the waiting transactions before
-- any fiber could undo it. There is no trigger for that, so the call itself is wrapped.
local function defer_changes()
    if box_cfg then return end
    local metatable = getmetatable(box.cfg)
    local call, values = metatable.__call, {}
    box_cfg, deferred = call, values
    function metatable.__call(cfg, options)
        if type(options) ~= 'table' then return call(cfg, options) end
        local rest = table.copy(options)
        for option in pairs(NEVER) do
            values[option], rest[option] = rest[option] or values[option], nil
        end
        return call(cfg, rest)
    end
end

local function apply_deferred()
    if not box_cfg then return end
    local values = deferred
    getmetatable(box.cfg).__call, box_cfg, deferred = box_cfg, nil, nil
    local ok, err = pcall(box.cfg, values)
    if not ok then host.log.error('swimring.failover: a deferred box.cfg: ' .. tostring(err)) end
end

-- A reload that was not deferred undoes an override, and may bring another value.
local function override(option, values)
    if option == QUORUM then defer_changes() end
    if overrides[option] ~= box.cfg[option] then configured[option] = box.cfg[option] end
    overrides[option] = values[option]
    if box.cfg[option] ~= values[option] then set(option, values[option]) end
end

local function restore(option)
    if overrides[option] == box.cfg[option] then set(option, configured[option]) end
    configured[option], overrides[option] = nil, nil
    if option == QUORUM then apply_deferred() end
end

local major, minor, patch = _TARANTOOL:match('^(%d+)%.(%d+)%.(%d+)')
local VERSION = major * 10000 + minor * 100 + patch

---Whether a promotion starts a term of Tarantool's own, which then filters old masters' rows.
queue.HAS_TERMS = VERSION >= 21100
---The versions between have terms that filter nothing, and a queue of another layout.
queue.IS_SUPPORTED = queue.HAS_TERMS or VERSION >= 20600 and VERSION < 20700

-- Tarantool 2.6 shows nothing of its queue to Lua, but exports it.
if not queue.HAS_TERMS and not pcall(ffi.typeof, 'struct swimring_limbo') then
    ffi.cdef([[
        struct swimring_limbo { struct swimring_limbo *prev, *next; uint32_t owner; };
        extern struct swimring_limbo swimring_limbo asm("txn_limbo");
        void swimring_limbo_confirm(struct swimring_limbo *, int64_t) asm("txn_limbo_read_confirm");
        void swimring_limbo_write_confirm(struct swimring_limbo *, int64_t)
            asm("txn_limbo_force_empty");
        void swimring_limbo_wake(struct swimring_limbo *) asm("txn_limbo_on_parameters_change");
    ]])
end

local function is_empty()
    if queue.HAS_TERMS then return box.info.synchro.queue.len == 0 end
    return ffi.C.swimring_limbo.next == ffi.C.swimring_limbo
end

local function is_mine()
    local owner = queue.HAS_TERMS and box.info.synchro.queue.owner or ffi.C.swimring_limbo.owner
    return owner == box.info.id
end

---Whether transactions of this instance are waiting.
---@return boolean
function queue.has_own() return not is_empty() and is_mine() end

---@return integer? term of Tarantool's last promotion that this instance knows of
function queue.term() return queue.HAS_TERMS and tonumber(box.info.synchro.queue.term) or nil end

---For an instance that is not the master. While transactions of its own wait, it neither confirms
---them nor rolls them back, since the next master decides.
function queue.hold()
    if not queue.has_own() then return queue.release() end
    override(QUORUM, NEVER)
    override(TIMEOUT, NEVER)
end

---For the master, several times a second. One that woke from a pause would roll back what its
---successor has confirmed, so the timeout applies only once the oldest transaction is seen to be
---late.
function queue.serve()
    restore(QUORUM)
    -- Tarantool shows the age from 3.2.
    local age = queue.HAS_TERMS and box.info.synchro.queue.age
    if age and age < (configured[TIMEOUT] or box.cfg[TIMEOUT]) then
        override(TIMEOUT, NEVER)
    else
        restore(TIMEOUT)
    end
end

---Call it right before the first `box.cfg`. Tarantool 2.6.0 queues a snapshot's rows of a
---synchronous space, and exits when no quorum comes. So they are confirmed, until the log's rows
---move the vclock.
---@param signature number the snapshot's
function queue.confirm_snapshot(signature)
    if VERSION ~= 20600 then return end
    fiber.new(function()
        while box.info.status == 'loading' and box.info.signature <= signature do
            local is_waiting = not is_empty()
            if is_waiting then
                ffi.C.swimring_limbo_wake(ffi.C.swimring_limbo)
                ffi.C.swimring_limbo_confirm(ffi.C.swimring_limbo, 2 ^ 62)
            end
            fiber.sleep(is_waiting and 0 or 0.001)
        end
    end)
end

---Gives the options back to the config.
function queue.release()
    restore(TIMEOUT)
    restore(QUORUM)
end

-- Tarantool ignores the owner's promotion, unless that has restarted or heard of a later term.
local function is_active_owner() return is_mine() and box.info.ro_reason ~= 'synchro' end

local function begin_term()
    if is_active_owner() then box.ctl.demote() end
    box.ctl.promote()
end

---Takes the queue over, and confirms all in it: the last master may have done so already.
---@param has_restarted boolean whether any transactions of its own come from the log
---@param is_consecutive boolean false if another master may have begun a term that it has not seen
function queue.claim(has_restarted, is_consecutive)
    -- Tarantool 2.6.0 finishes those for another master only, and crashes at their quorum.
    if VERSION == 20600 and has_restarted and queue.has_own() then
        ffi.C.swimring_limbo_write_confirm(ffi.C.swimring_limbo, box.info.lsn)
    end
    if is_active_owner() and (is_consecutive or not queue.HAS_TERMS) then
        -- It never left this instance, so its transactions go on waiting for their quorum.
        return queue.serve()
    end
    local take_over = queue.HAS_TERMS and begin_term or box.ctl.clear_synchro_queue
    if is_empty() then
        queue.release()
        return take_over()
    end
    -- Tarantool would wait for the last master, and then for a quorum that may include it.
    override(QUORUM, AT_ONCE)
    override(TIMEOUT, AT_ONCE)
    local ok, err = pcall(take_over)
    queue.hold()
    if not ok then error(err, 0) end
end

---@return boolean
function queue.has_synchronous_space()
    for _, space in box.space._space:pairs({box.schema.SYSTEM_ID_MAX}, {iterator = 'GT'}) do
        if space[6].is_sync then return true end
    end
    return false
end

---How many instances are sure to include one of any quorum; nil while the quorum is overridden.
---@return integer?
function queue.must_hear()
    if overrides[QUORUM] then return nil end
    local quorum = queue.HAS_TERMS and box.info.synchro.quorum or box.cfg.replication_synchro_quorum
    if quorum == 1 and not queue.has_synchronous_space() then return 1 end
    return math.max(box.space._cluster:len() - quorum + 1, 1)
end

return queue
