-- Refuses each write that is made without the right to.
--
-- `read_only` is set by a fiber, and a process that wakes from a pause may serve queued requests
-- before that fiber runs. So every write asks first, and the answer comes from the clock.
local guard = {}

local NAME = 'swimring.failover'
local may_write, guarded

local function is_refused() return not may_write() and box.session.type() ~= 'applier' end

local function refuse()
    box.error({code = box.error.READONLY, reason = "Can't modify data on a read-only instance - " ..
        'swimring.failover: it is not the master'})
end

local function is_replicated(space) return not (space.is_local or space.temporary) end

-- A read-only instance writes these for its local and temporary spaces, and Tarantool checks that.
local CHECKED_BY_TARANTOOL = {_space = true, _index = true, _truncate = true}

local function before_commit(statements)
    if not is_refused() then return end
    for _, _, _, id in statements() do
        local space = box.space[id]
        local is_checked = space and CHECKED_BY_TARANTOOL[space.name] and box.info.ro
        if not is_checked and (not space or is_replicated(space)) then refuse() end
    end
end

local function on_replace()
    if is_refused() then refuse() end
end

-- Tarantool 2 has triggers only on spaces.
local function guard_spaces()
    if not guarded then return end
    for id, space in pairs(box.space) do
        if type(id) == 'number' and not guarded[space] and is_replicated(space) then
            guarded[space] = space:on_replace(on_replace)
        end
    end
end

local function on_new_space(old)
    if not old then box.on_commit(guard_spaces) end
end

local function has_commit_trigger() return tonumber(_TARANTOOL:match('^%d+')) >= 3 end

---@param predicate fun(): boolean whether a write is allowed now; it must not yield
function guard.install(predicate)
    may_write = predicate
    if has_commit_trigger() then
        return require('trigger').set('box.before_commit', NAME, before_commit)
    end
    guarded = setmetatable({}, {__mode = 'k'})
    guard_spaces()
    box.space._space:on_replace(on_new_space)
end

function guard.remove()
    if has_commit_trigger() then return require('trigger').del('box.before_commit', NAME) end
    box.space._space:on_replace(nil, on_new_space)
    for space in pairs(guarded) do
        if box.space[space.id] == space then space:on_replace(nil, on_replace) end
    end
    guarded = nil
end

return guard
