-- Key routing: who owns a key, and calls to that member. See docs/routing.md.
local ffi = require('ffi')
local C, args = require('swimring.library'), require('swimring.args')
local calls, errors = require('swimring.calls'), require('swimring.errors')
local handle, inbox = require('swimring.handle'), require('swimring.inbox')
local instance, member = require('swimring.instance'), require('swimring.member')
local request, value = require('swimring.request'), require('swimring.value')
local resource, Triggers = require('swimring.resource'), require('swimring.triggers')

local new_router, free_router = handle.type('swimring_router')
local new_ownership, free_ownership = handle.type('swimring_ownership')
local entry, answer = ffi.new('swimring_member'), ffi.new('swimring_answer *[1]')
local id = ffi.new('uint8_t[16]')

---@alias swimring.Id string 32 hexadecimal digits, so that ids compare as strings
---@alias swimring.IdRange {first: swimring.Id, last: swimring.Id} both ends included

local Router = resource.class('router', function(router)
    return {points = router.points, is_open = router._handle ~= nil}
end)

---@class swimring.Router: swimring.Resource
---@field private ownership ffi.cdata*? the table as of the last drain
---@field private members table<integer, swimring.Member> by their numbers in that table
local methods = Router.methods

local function check(router, where)
    if not Router.check(router, where) then args.raise(where, 'the router is closed') end
end

local function check_key(router, key, where)
    check(router, where)
    if type(key) ~= 'string' then args.raise(where, 'expected string key') end
end

local function refresh(router)
    if router.ownership then free_ownership(router.ownership) end
    router.ownership, router.members = handle.expect(new_ownership(router._handle)), {}
end

-- The member that `entry` names. An overlay's owners are in no table, so theirs stand alone.
local function member_of_entry(router)
    return router._node.view:find(ffi.string(entry.uuid, 16)) or member.detached(entry)
end

local function member_at(router, number)
    if router.members[number] then return router.members[number] end
    C.swimring_ownership_at(router.ownership, number, entry)
    local found = member_of_entry(router)
    router.members[number] = member.is_held(found) and found or nil
    return found
end

local function ask_owners(router, key, count, timeout, where)
    timeout = args.timeout(timeout, 'router:' .. where)
    local status =
        C.swimring_router_start_owners(router._handle, key, #key, count, timeout, nil, request.id)
    local hops, data = request.wait(router._node, status, 'router.' .. where)
    if not hops then return nil, data end
    if not router._handle then return Router.closed() end
    local owners = {}
    while C.swimring_owners_at(data, #data, #owners, entry) do
        owners[#owners + 1] = member_of_entry(router)
    end
    return owners
end

---The member that owns a key. It yields only where there is no table to read: in an overlay, and
---while a new router is hearing from the other members.
---@param key string
---@param timeout? number seconds; for ever by default
---@return swimring.Member?
---@return swimring.Error?
function methods:owner(key, timeout)
    check_key(self, key, 'router:owner')
    local number = C.swimring_ownership_owner(self.ownership, key, #key)
    if number >= 0 then return self.members[number] or member_at(self, number) end
    local owners, err = ask_owners(self, key, 1, timeout, 'owner')
    if not owners then return nil, err end
    return owners[1]
end

local numbers, numbers_room = nil, 0

---The owner and the members next in line, for replicas. It yields when `owner` does.
---@param key string
---@param count integer how many distinct members; fewer come back if there are fewer
---@param timeout? number seconds; for ever by default
---@return swimring.Member[]?
---@return swimring.Error?
function methods:owners(key, count, timeout)
    check_key(self, key, 'router:owners')
    count = math.max(0, math.min(args.integer(count, 'router:owners', 'count'), 2 ^ 31))
    local known = math.min(count, C.swimring_ownership_size(self.ownership))
    if known == 0 then return ask_owners(self, key, count, timeout, 'owners') end
    if known > numbers_room then numbers, numbers_room = ffi.new('int32_t[?]', known), known end
    local owners = {}
    for i = 1, C.swimring_ownership_owners(self.ownership, key, #key, known, numbers) do
        owners[i] = member_at(self, numbers[i - 1])
    end
    return owners
end

---Runs the handler of a key's owner, at most once.
---@param key string up to 1024 bytes
---@param data any as for `s:call`
---@param timeout? number seconds; for ever by default
---@return any reply
---@return integer|swimring.Error hops or, after a failure, the error
function methods:call(key, data, timeout)
    check_key(self, key, 'router:call')
    data, timeout = value.pack(data), args.timeout(timeout, 'router:call')
    local status =
        C.swimring_router_start_call(self._handle, key, #key, data, #data, timeout, nil, request.id)
    local hops, reply = request.wait(self._node, status, 'router.call')
    if not hops then return nil, reply end
    return value.unpack(reply), hops
end

---Sets the function that answers calls to this member's keys, or removes it. It runs as the
---handler of `s:on_call` does.
---@param handler? fun(key: string, data: any): any
function methods:on_call(handler)
    check(self, 'router:on_call')
    calls.set_handler(self._handlers, handler, 'router:on_call')
end

---Adds, replaces, removes or lists the triggers for changes of owners, as `s:on_member_event` does.
---Both lists are empty if only other members' keys moved.
---@overload fun(self, trigger: fun(gained: swimring.IdRange[], lost: swimring.IdRange[])): function
function methods:on_change(...)
    check(self, 'router:on_change')
    return Router.set_trigger(self, 'on_change', ...)
end

local function hex(bytes)
    local words = ffi.cast('const uint32_t *', bytes)
    local function word(i) return bit.tohex(ffi.abi('le') and bit.bswap(words[i]) or words[i]) end
    return word(0) .. word(1) .. word(2) .. word(3)
end

---The id of a key, to compare with the ends of a range.
---@param key string
---@return swimring.Id
function methods:id(key)
    check_key(self, key, 'router:id')
    C.swimring_key_id(key, #key, id)
    return hex(id)
end

-- Returns the ranges that the answer's number counts, and the rest.
local function read_ranges(status)
    handle.expect(status == C.SWIMRING_OK, status)
    local ranges = ffi.cast('const swimring_id_range *', answer[0].data)
    local counted, rest = {}, {}
    for i = 0, tonumber(answer[0].data_size) / ffi.sizeof('swimring_id_range') - 1 do
        local range = {first = hex(ranges[i].first), last = hex(ranges[i].last)}
        table.insert(i < answer[0].number and counted or rest, range)
    end
    C.swimring_answer_free(answer[0])
    return counted, rest
end

---The ids that this member owns, in order.
---@return swimring.IdRange[]
function methods:ranges()
    check(self, 'router:ranges')
    return (read_ranges(C.swimring_router_ranges(self._handle, answer)))
end

-- Taken when the triggers are about to run, so that changes merge while a trigger is slow.
local function take_moves(router)
    local gained, lost = read_ranges(C.swimring_router_take_moves(router._handle, answer))
    refresh(router)
    return gained, lost
end

---Hands this member's keys to the others. Closing twice does nothing.
function methods:close()
    if not Router.check(self, 'router:close') then return end
    free_ownership(self.ownership)
    self.ownership, self.members = nil, {}
    free_router(resource.detach(self))
end

---Opens this member's one router, and so takes a share of the keys.
---@param options? {points: integer?} the size of the share: 128 by default, or 0 on a client
---@return swimring.Router?
---@return swimring.Error?
function instance.methods:router(options)
    local node, points = instance.check(self, 'swim:router'), C.SWIMRING_DEFAULT_POINTS
    if self.cfg.client then points = 0 end
    for name, option in pairs(args.table(options or {}, 'swim:router', 'options')) do
        if name ~= 'points' then args.raise('swim:router', 'unknown option %s', tostring(name)) end
        if option ~= nil then points = args.integer(option, 'swim:router', name) end
    end
    local opened, status = new_router(node.handle, math.max(-1, math.min(points, 2 ^ 31)))
    if not opened then return nil, errors.from_status(status, 'swim.router') end
    local triggers = {on_change = Triggers.new('swimring router', take_moves)}
    local router = Router.new(node, 'router', opened, triggers)
    router.points = points
    refresh(router)
    return router
end

inbox.on(C.SWIMRING_EVENT_OWNERS_CHANGED, function(node)
    local router = node.resources.router
    if not router then return end
    -- A trigger that is set later hears only of later moves.
    if router._triggers.on_change:is_empty() then
        assert(C.swimring_router_take_moves(router._handle, answer) == C.SWIMRING_OK)
        C.swimring_answer_free(answer[0])
    end
    refresh(router)
    router._triggers.on_change:post(router)
end)

inbox.on(C.SWIMRING_EVENT_ROUTED_CALL, function(node, event)
    local router = node.resources.router
    local handler = router and router._handlers.on_call
    calls.serve(node, event, handler, ffi.string(event.key, event.key_size))
end)
