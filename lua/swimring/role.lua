-- A Tarantool 3 role that runs a node as the cluster config says. See docs/tarantool.md.
local args, config = require('swimring.args'), require('swimring.config')
local swimring, host = require('swimring'), require('swimring.host')

local NAME = 'swimring.role'
local MAX_SEEDS, MAX_KEY_FILE = 64, 65536

-- `s:cfg` keeps what is left out, but an option taken out of the config must lose its effect.
local DEFAULTS = {
    heartbeat_rate = 1, ack_timeout = 30, gc_mode = 'on', cluster = '',
    stall_limit = host.stall_limit, max_packet_size = 1472,
}

local role = {}
local running

local function check(result, err)
    if not result then args.raise(NAME, '%s', tostring(err)) end
    return result
end

-- A null in the config counts as left out.
local function copy(source, what)
    local result = {}
    for key, value in pairs(source == nil and {} or args.table(source, NAME, what)) do
        if value ~= nil then result[key] = value end
    end
    return result
end

local function read_codec(path)
    if path == nil then return {algo = 'none'} end
    local file = check(io.open(args.text(path, NAME, 'key_file')))
    local text, err = file:read(MAX_KEY_FILE + 1)
    file:close()
    if err then args.raise(NAME, '%s: %s', path, err) end
    local codec = {keys = text or ''}
    if #codec.keys > MAX_KEY_FILE then args.raise(NAME, '%s is too large for a key file', path) end
    local checked, refusal = config.from_codec(codec)
    if not checked then args.raise(NAME, '%s: %s', path, tostring(refusal)) end
    config.free(checked)
    return codec
end

-- Returns the arguments of `s:cfg` and `s:set_codec`, both checked by the library.
local function read(role_config)
    local options = copy(role_config, 'in roles_cfg')
    if options.codec then args.raise(NAME, 'the codec comes from key_file, not from the config') end
    local codec = read_codec(options.key_file)
    options.key_file = nil
    config.free(check(config.from_options(options)))
    return options, codec
end

-- An iproto URI as the library takes it; nil for a Unix socket or IPv6.
local function udp_uri(uri)
    uri = tostring(uri):match('^[^?]*')
    return uri:match('^%d+$') or uri:match('^[%w._-]+:%d+$')
end

local function first_udp_uri(listeners)
    for _, listener in ipairs(type(listeners) == 'table' and listeners or {listeners}) do
        local uri = udp_uri(type(listener) == 'table' and listener.uri or listener)
        if uri then return uri end
    end
end

local function setting(name, path) return require('config'):get(path, {instance = name}) end

local function advertised_iproto(name)
    return udp_uri(setting(name, 'iproto.advertise.peer.uri'))
end

-- Where the node of that instance is reached; nil if it runs none.
local function address_of(name)
    for _, enabled in ipairs(copy(setting(name, 'roles'))) do
        if enabled == NAME then
            local options = copy(copy(setting(name, 'roles_cfg'))[NAME], 'in roles_cfg')
            return options.advertise_uri or options.uri or advertised_iproto(name) or
                first_udp_uri(setting(name, 'iproto.listen'))
        end
    end
end

local function other_instances()
    local names, seeds = {}, {}
    for name in pairs(require('config'):instances()) do
        if name ~= box.info.name then table.insert(names, name) end
    end
    -- In a large cluster all pick the same ones, and so meet there.
    table.sort(names)
    for _, name in ipairs(names) do
        if #seeds < MAX_SEEDS then seeds[#seeds + 1] = address_of(name) end
    end
    return seeds
end

local function add_defaults(options)
    for name, value in pairs(DEFAULTS) do options[name] = options[name] or value end
    options.uuid = options.uuid or box.info.uuid
    options.seeds = options.seeds or other_instances()
    if not options.uri then
        options.uri = first_udp_uri(box.info.listen) or
            args.raise(NAME, 'set uri, since iproto listens on no IPv4 address')
        options.advertise_uri = options.advertise_uri or advertised_iproto(box.info.name)
    end
    if running and running.cfg.advertise_uri then
        options.advertise_uri = options.advertise_uri or options.uri
    end
end

---Raises if `apply` would refuse these options. It cannot tell whether the port is free.
function role.validate(role_config) read(role_config) end

---Starts the node, or changes the running one. It reads the key file anew.
function role.apply(role_config)
    local options, codec = read(role_config)
    add_defaults(options)
    -- Nothing yields between `cfg` and `set_codec`, so a new node sends no plain packet.
    local s = running or swimring.new()
    check(s:cfg(options))
    check(s:set_codec(codec))
    running = s
    require('swimring.metrics').watch(s, 'role')
end

---Leaves the cluster.
function role.stop()
    local s = running
    running = nil
    if s then s:quit() end
end

---The role's node, from `apply` until `stop`. Leave ending it to the role.
---@return swimring.Instance?
function role.instance() return running end

return role
