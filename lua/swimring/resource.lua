-- What elections, rings, readers and routers share: the check of `self`, the hold on the user's
-- callbacks, and closing. Each owns a handle of the library, and closes with its node.
local args, errors = require('swimring.args'), require('swimring.errors')
local inbox = require('swimring.inbox')

---@class swimring.Resource
---@field _handle ffi.cdata*? until it is closed
---@field _node swimring.Node
---@field _key any its key in `_node.resources`, where events find it
---@field _triggers table<string, swimring.Triggers> by the method that sets them
---@field _handlers table<string, any> the same for handlers; empty once it is closed
---@field _parent swimring.Resource?
---@field _children table<swimring.Resource, true> they close with it
---@field _on_close fun(object: swimring.Resource)? must not yield

local resource = {}

-- As in Tarantool, a trigger that refers to its instance keeps that alive: a script may end with no
-- other reference. LuaJIT holds the values of a weak-keyed table for as long as the keys live.
local anchors = setmetatable({}, {__mode = 'k'})

---Holds the user's functions, so that one that refers to `owner` keeps it alive.
---@param callbacks table? must not itself refer to `owner`; nil lets go
function resource.anchor(owner, callbacks) anchors[owner] = callbacks end

---Closes the Lua side of a resource and of its children, and ends the waits that have it as key.
---@param object swimring.Resource
---@return ffi.cdata* handle the collector frees it unless the caller does
function resource.detach(object)
    for child in pairs(object._children) do resource.detach(child) end
    for _, triggers in pairs(object._triggers) do triggers:discard() end
    local node, handle = object._node, object._handle
    if object._parent then object._parent._children[object] = nil end
    object._handle, object._handlers, node.resources[object._key] = nil, {}, nil
    resource.anchor(object, nil)
    inbox.complete(node, object)
    if object._on_close then object._on_close(object) end
    return handle
end

---Makes a class of resources.
---@param name string such as 'ring'
---@param serialize fun(object): table what the console and net.box show of one
function resource.class(name, serialize)
    local class = {methods = {}}
    local metatable = {__index = class.methods, __serialize = serialize}
    local article = name:find('^[aeiou]') and 'an' or 'a'

    ---@param triggers table<string, swimring.Triggers>
    ---@param parent? swimring.Resource
    function class.new(node, key, handle, triggers, parent)
        local object = setmetatable({
            _handle = handle, _node = node, _key = key, _triggers = triggers, _handlers = {},
            _parent = parent, _children = {},
        }, metatable)
        node.resources[key] = object
        if parent then parent._children[object] = true end
        resource.anchor(object, {triggers, object._handlers})
        return object
    end

    ---Raises unless `object` is of this class.
    ---@param where string the method, as in 'ring:lock'
    ---@return ffi.cdata*? handle nil once it is closed
    function class.check(object, where)
        if getmetatable(object) == metatable then return object._handle end
        args.raise(where, 'first argument is not %s %s', article, name)
    end

    ---@return nil, swimring.Error
    function class.closed() return nil, errors.new('SwimError', 'the ' .. name .. ' is closed') end

    ---The body of a method that takes the arguments of `s:on_member_event`.
    function class.set_trigger(object, method, ...)
        local where = name .. ':' .. method
        class.check(object, where)
        return object._triggers[method]:set(where, ...)
    end

    return class
end

return resource
