-- The object that `swimring.new` returns: its configuration, triggers and end.
-- Other files add methods to `instance.methods`.
local ffi = require('ffi')
local C, host = require('swimring.library'), require('swimring.host')
local args, config = require('swimring.args'), require('swimring.config')
local Node = require('swimring.node')

---Before its first `cfg`, an instance has only these methods.
---@class swimring.Unconfigured
---@field cfg swimring.Options|fun(self, options: swimring.Options): true?, swimring.Error?
local early = {}

---@class swimring.Instance: swimring.Unconfigured
local methods = {}

local function serialize(s) return s.cfg.index end

local Unconfigured = {__index = early, __serialize = serialize}
local Configured = {__index = methods, __serialize = serialize}

local instance = {methods = methods}

-- Like `instance.check`, for the methods that need no `cfg`.
local function check_instance(s, where)
    local metatable = getmetatable(s)
    if metatable ~= Configured and metatable ~= Unconfigured then
        args.raise(where, 'first argument is not a SWIM instance')
    end
    if s.ptr.is_deleted then error('the swim instance is deleted', 0) end
    return s.ptr
end

---Returns the node of a running instance, or raises.
---@param where string the method, as in 'swim:size'
---@return swimring.Node
function instance.check(s, where)
    if getmetatable(s) == Configured and s.ptr.handle then return s.ptr end
    check_instance(s, where)
    args.raise(where, 'the swim instance is not configured')
end

-- `s.cfg` is both the method and the options passed so far, which it keeps under `index`.
local Cfg = {}

function Cfg:__index(name) return self.index[name] end

function Cfg:__serialize() return self.index end

function Cfg.__newindex()
    error('please, use swim:cfg{key = value} instead of swim.cfg.key = value', 2)
end

-- The options that `reconfigure` keeps if they are left out.
local KEPT = {uuid = true, uri = true, overlay = true, client = true}

local function configure(s, options, resets_others)
    check_instance(s, 'swim:cfg')
    local changes, err = config.from_options(options, s.cfg.index.uri)
    if not changes then return nil, err end
    -- Looking up a name may have yielded.
    local node = check_instance(s, 'swim:cfg')
    if (resets_others or not node.handle) and options.stall_limit == nil and host.stall_limit then
        C.swimring_config_set_stall_limit(changes, host.stall_limit)
    end
    if resets_others then C.swimring_config_fill_defaults(changes) end
    local ok, refusal = node:configure(changes, 'swim.cfg')
    if not ok then return nil, refusal end
    local passed = s.cfg.index
    for name in pairs(resets_others and passed or {}) do
        if options[name] == nil and not KEPT[name] then passed[name] = nil end
    end
    for name, value in pairs(options) do
        if value ~= nil then passed[name] = value end
    end
    setmetatable(s, Configured)
    return true
end

function Cfg.__call(_, s, options) return configure(s, options, false) end

---Like `cfg`, but each option that is left out returns to its default. Only `uuid`, `uri`,
---`overlay` and `client` stay.
---@param options swimring.Options
---@return true?, swimring.Error?
function methods:reconfigure(options)
    instance.check(self, 'swim:reconfigure')
    return configure(self, options, true)
end

local function read_generation(value)
    local is_whole = type(value) == 'number' and value % 1 == 0 and value < 2 ^ 64 or
        type(value) == 'cdata' and (ffi.istype('uint64_t', value) or ffi.istype('int64_t', value))
    if is_whole and value >= 0 then return value end
    args.raise('swim.new', 'generation should be non-negative integer')
end

---Makes an instance, and configures it if there is any option but `generation`.
---@param options? swimring.Options
---@return swimring.Instance?
---@return swimring.Error?
function instance.new(options)
    local rest, generation = {}, nil
    for name, value in pairs(args.table(options or rest, 'swim:cfg', 'configuration')) do
        if name ~= 'generation' then
            rest[name] = value
        elseif value ~= nil then
            generation = read_generation(value)
        end
    end
    local cfg = setmetatable({index = {}}, Cfg)
    local s = setmetatable({ptr = Node.new(generation), cfg = cfg}, Unconfigured)
    if not options or generation and next(rest) == nil then return s end
    local ok, err = s:cfg(rest)
    if not ok then return nil, err end
    return s
end

---@return boolean
function early:is_configured() return check_instance(self, 'swim:is_configured').handle ~= nil end

---Sets how packets are encrypted.
---@param codec swimring.Codec
---@return true?, swimring.Error?
function early:set_codec(codec)
    local node = check_instance(self, 'swim:set_codec')
    local changes, err = config.from_codec(codec)
    if not changes then return nil, err end
    if node.handle then return node:configure(changes, 'swim.set_codec') end
    node:keep_codec(changes)
    return true
end

---@alias swimring.MemberTrigger fun(member: swimring.Member, event: swimring.MemberEvent, ctx: any)

---Adds, replaces, removes or lists the triggers for changes of members.
---@overload fun(self, trigger: swimring.MemberTrigger, ctx?: any, name?: string): function
---@overload fun(self, trigger: swimring.MemberTrigger?, old: function, ctx?: any): function?
---@overload fun(self, named: {func: swimring.MemberTrigger?, name: string, ctx: any}): function?
---@overload fun(self): function[]
function early:on_member_event(...)
    local where = 'swim:on_member_event'
    return check_instance(self, where).member_triggers:set(where, ...)
end

---@alias swimring.Notice 'joined'|'declared_dead'|'stalled'|'resumed'|'duplicate_uuid'

---Like `on_member_event`, for news about the node itself.
---@overload fun(self, trigger: fun(notice: swimring.Notice, details: table, ctx: any)): function
function early:on_notice(...)
    local where = 'swim:on_notice'
    return check_instance(self, where).notice_triggers:set(where, ...)
end

---Frees the port and tells nobody, which looks like a crash.
function early:delete()
    local node = check_instance(self, 'swim:delete')
    -- So that every method exists, and says that the instance is deleted.
    setmetatable(self, Configured)
    node:close(false)
end

---Tells the cluster that this member leaves, and deletes the instance.
function methods:quit() instance.check(self, 'swim:quit'):close(true) end

for name, method in pairs(early) do methods[name] = method end

return instance
