-- An instance's settings, from the config of Tarantool 3 or from the options of a script.
local urilib = require('uri')
local args, swimring = require('swimring.args'), require('swimring')

local NAME = 'swimring.failover'
local MAX_INSTANCES = 30

local settings = {}

---The name of an instance or a set as it is compared: trimmed, and in lower case.
---@param value any
---@param where string starts the error
---@return string
function settings.name(value, where)
    local ok, err = pcall(swimring.uuid_of, value)
    if not ok then args.raise(where, '%s', (err:gsub('^swimring.uuid_of: ', ''))) end
    return value:strip():lower()
end

---@param value any
---@return number|false
function settings.priority(value)
    if value == nil then return 0 end
    if value ~= value then args.raise(NAME, 'priority is not a number') end
    return value ~= false and args.number(value, NAME, 'priority, or false')
end

---A URI without its user and password.
---@return string
function settings.address(uri)
    local text = tostring(type(uri) == 'table' and uri.uri or uri)
    if not urilib.parse(text) then args.raise(NAME, 'an instance has a malformed URI') end
    return (text:gsub('^.*@', ''))
end

---@param given {name: string, set: string, uris: table, uri: string?, priority: any}
---@return swimring.failover.Settings
function settings.new(given)
    local instances, uris = {}, {}
    for name, uri in pairs(given.uris) do
        name = settings.name(name, NAME .. ': instances')
        if uris[name] then args.raise(NAME, 'instances has %s twice', name) end
        settings.address(uri)
        uris[name] = uri
        table.insert(instances, name)
    end
    table.sort(instances)
    if #instances > MAX_INSTANCES then
        args.raise(NAME, 'a set has at most %d instances', MAX_INSTANCES)
    end
    if not uris[given.name] then args.raise(NAME, '%s is not one of the instances', given.name) end
    return {
        name = given.name, set = settings.name(given.set, NAME .. ': set'), instances = instances,
        uris = uris, uri = settings.address(given.uri ~= nil and given.uri or uris[given.name]),
        priority = settings.priority(given.priority),
    }
end

local function has_role(config, instance)
    for _, role in ipairs(config:get('roles', {instance = instance}) or {}) do
        if role == NAME then return true end
    end
end

---@param role_config table?
---@return swimring.failover.Settings? nil if this instance only watches
function settings.from_config(role_config)
    local given = role_config == nil and {} or args.table(role_config, NAME, 'in roles_cfg')
    for option in pairs(given) do
        if option ~= 'priority' then args.raise(NAME, 'unknown option %s', tostring(option)) end
    end
    local config, priority = require('config'), settings.priority(given.priority)
    if config:get('replication.failover') ~= 'supervised' or config:get('replication.anon') then
        return nil
    end
    if config:get('replication.peers') ~= nil then
        args.raise(NAME, 'it chooses whom to replicate from, so leave out replication.peers')
    end
    local all, uris = config:instances(), {}
    local set = all[box.info.name].replicaset_name
    for name, place in pairs(all) do
        local is_peer = place.replicaset_name == set
        if is_peer and not config:get('replication.anon', {instance = name}) then
            if not has_role(config, name) then
                args.raise(NAME, '%s must have this role too, like all of its replica set', name)
            end
            uris[name] = config:instance_uri('peer', {instance = name}) or
                args.raise(NAME, '%s has no iproto address that others can use', name)
        end
    end
    return settings.new({
        name = box.info.name, set = set, uris = uris, priority = priority,
        uri = config:get('iproto.advertise.client'),
    })
end

return settings
