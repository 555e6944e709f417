-- A node's member table as Lua sees it. Only `apply` changes it, so it holds still between yields.
--
-- The entries stay in the library, where they are small. A member object is made when it is asked
-- for, and kept up to date for as long as anyone holds it.
local ffi = require('ffi')
local C, handle = require('swimring.library'), require('swimring.handle')
local args, member = require('swimring.args'), require('swimring.member')

local is_held, uuid_of = member.is_held, member.uuid
local new_view, free_view = handle.type('swimring_view')
local WEAK = {__mode = 'v'}
local entry = ffi.new('swimring_member')

---@class swimring.View
local View = {}
View.__index = View

---@return swimring.View
function View.new(node)
    return setmetatable({
        handle = handle.expect(new_view(nil)),
        home = setmetatable({node = node}, WEAK),
        by_slot = setmetatable({}, WEAK),
        by_text = setmetatable({}, WEAK),
    }, View)
end

function View:size() return C.swimring_view_size(self.handle) end

local function at(self, slot)
    local found = self.by_slot[slot]
    if not found and C.swimring_view_at(self.handle, slot, entry) then
        found = member.new(self.home, entry)
        self.by_slot[slot] = found
    end
    return found
end

---@param uuid string|ffi.cdata* 16 bytes
function View:has(uuid) return C.swimring_view_find(self.handle, uuid) >= 0 end

---@param uuid string|ffi.cdata*|nil 16 bytes
---@return swimring.Member?
function View:find(uuid)
    local slot = C.swimring_view_find(self.handle, uuid)
    return slot >= 0 and at(self, slot) or nil
end

---Like `find`, for a UUID as the user spells it.
function View:lookup(uuid, where)
    if type(uuid) ~= 'string' then return self:find(args.uuid(uuid, where)) end
    local found = self.by_text[uuid]
    if found and is_held(found) then return found end
    found = self:find(args.uuid(uuid, where))
    self.by_text[uuid] = found
    return found
end

local function next_uncached(view, first)
    if not view.handle then error('the swim instance is deleted', 0) end
    for slot = first, C.swimring_view_slot_count(view.handle) - 1 do
        local found = at(view, slot)
        if found then return found, slot end
    end
end

local function step(cursor)
    local view, slot = cursor.view, cursor.slot
    local found = view.by_slot[slot]
    if not found then
        found, slot = next_uncached(view, slot)
        if not found then return nil end
    end
    cursor.slot = slot + 1
    return uuid_of(found), found
end

---A member keeps its slot, so a loop that yields still meets each one that stays, once.
function View:pairs() return step, {view = self, slot = 0}, nil end

---Applies a member event.
---@param is_wanted boolean whether to make the member's object if there is none
---@return swimring.Member?
function View:apply(event, is_wanted)
    local slot = C.swimring_view_apply(self.handle, event)
    local found = self.by_slot[slot]
    if found then
        member.update(found, event.member, event.changes)
    elseif is_wanted then
        found = member.new(self.home, event.member)
        self.by_slot[slot] = found
    end
    if found and bit.band(event.changes, C.SWIMRING_CHANGE_DROP) ~= 0 then
        member.drop(found)
        self.by_slot[slot] = nil
    end
    return found
end

---Drops every member.
function View:close()
    free_view(self.handle)
    self.handle, self.home.node, self.by_slot, self.by_text = nil, nil, {}, {}
end

return View
