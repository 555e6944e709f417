-- Shared settings: `e:map` and the object that it returns. See docs/map.md.
local ffi = require('ffi')
local C, election = require('swimring.library'), require('swimring.election')
local args, errors = require('swimring.args'), require('swimring.errors')
local handle, operation = require('swimring.handle'), require('swimring.operation')
local request, value = require('swimring.request'), require('swimring.value')

local new_map = handle.type('swimring_map')

---@class swimring.WriteOptions
---@field if_version? integer the version that the key must have, which is 0 if it must not exist
---@field ephemeral? boolean for a put: whether the key ends with this member's session
---@field timeout? number seconds; for ever by default

---@alias swimring.MapEntry {key: string, value: any, version: integer}

---The `start_` methods call back, as those of a channel do.
---@class swimring.Map
---@field name string
---@field put fun(self, key: string, value: any, options?: swimring.WriteOptions): integer?, any
---the new version
---@field get fun(self, key: string, timeout?: number): any, integer|swimring.Error|nil
---the value and its version; nil, and no error, if there is no such key
---@field delete fun(self, key: string, options?: swimring.WriteOptions): true?, boolean|any
---true, and whether the key existed
---@field list fun(self, prefix?: string, timeout?: number): swimring.MapEntry[]?, swimring.Error?
---@field start_put fun(self, key: string, value: any, options?, callback?: function): true?, any
---@field start_get fun(self, key: string, timeout?: number, callback?: function): true?, any
---@field start_delete fun(self, key: string, options?, callback?: function): true?, any
---@field start_list fun(self, prefix?: string, timeout?: number, callback?: function): true?, any
local Map = operation.class('map', election.closed)

---Names a map, and sends nothing.
---@param name string
---@return swimring.Map?, swimring.Error?
function election.methods:map(name)
    election.check(self, 'election:map')
    name = args.text(name, 'election:map', 'name')
    if not self._handle then return election.closed() end
    local opened, status = new_map(self._handle, name)
    if not opened then return nil, errors.from_status(status, 'election.map') end
    return Map.new(self, name, opened)
end

---A key or a prefix. The library refuses control characters, but would not see a zero byte.
function Map.read_key(key, where, name)
    if type(key) ~= 'string' then args.raise(where, 'expected string %s', name) end
    return key:find('\0', 1, true) and '\1' or key
end

local function read_version(options, where)
    if options.if_version == nil then return C.SWIMRING_ANY_VERSION end
    return args.natural(options.if_version, where, 'if_version')
end

local PUT_OPTIONS = {if_version = true, ephemeral = true, timeout = true}
local DELETE_OPTIONS = {if_version = true, timeout = true}

operation.define(Map, 'put', {
    arity = 3,
    read = request.read_number,
    start = function(map, where, key, data, options)
        key, options = Map.read_key(key, where, 'key'), args.options(options, where, PUT_OPTIONS)
        -- Readers could not tell it from a key that is gone.
        if data == nil then args.raise(where, 'expected a value: use delete to remove a key') end
        local version, timeout = read_version(options, where), args.timeout(options.timeout, where)
        local ephemeral = options.ephemeral
        ephemeral = ephemeral ~= nil and args.boolean(ephemeral, where, 'ephemeral')
        data = value.pack(data)
        return C.swimring_map_start_put(map, key, data, #data, version, ephemeral, timeout, nil,
                                        request.id)
    end,
})

operation.define(Map, 'get', {
    arity = 2,
    read = function(answer)
        if answer.number == 0 then return nil end
        return value.unpack(ffi.string(answer.data, answer.data_size)), tonumber(answer.number)
    end,
    start = function(map, where, key, timeout)
        key, timeout = Map.read_key(key, where, 'key'), args.timeout(timeout, where)
        return C.swimring_map_start_get(map, key, timeout, nil, request.id)
    end,
})

operation.define(Map, 'delete', {
    arity = 2,
    read = function(answer) return true, answer.number == 1 end,
    start = function(map, where, key, options)
        key, options = Map.read_key(key, where, 'key'), args.options(options, where, DELETE_OPTIONS)
        local version, timeout = read_version(options, where), args.timeout(options.timeout, where)
        return C.swimring_map_start_delete(map, key, version, timeout, nil, request.id)
    end,
})

---@param entry ffi.cdata* a `swimring_entry *`
---@return string key
---@return any value nil after a delete
---@return integer version
function Map.read_entry(entry)
    local key, version = ffi.string(entry.key), tonumber(entry.version)
    if entry.kind ~= C.SWIMRING_ENTRY_VALUE then return key, nil, version end
    return key, value.unpack(ffi.string(entry.value, entry.value_size)), version
end

operation.define(Map, 'list', {
    arity = 2,
    read = function(answer)
        local entries = {}
        for i = 1, tonumber(answer.number) do
            local key, data, version = Map.read_entry(answer.entries + (i - 1))
            entries[i] = {key = key, value = data, version = version}
        end
        return entries
    end,
    start = function(map, where, prefix, timeout)
        prefix = Map.read_key(prefix == nil and '' or prefix, where, 'prefix')
        return C.swimring_map_start_list(map, prefix, args.timeout(timeout, where), nil, request.id)
    end,
})

return Map
