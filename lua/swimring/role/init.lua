-- A Tarantool 3 role that runs a node as the cluster config says. See docs/tarantool.md.
local args, config = require('swimring.args'), require('swimring.config')
local swimring = require('swimring')
local address, shutdown = require('swimring.role.address'), require('swimring.role.shutdown')

local NAME = 'swimring.role'
local MAX_KEY_FILE = 65536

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

local function add_defaults(options)
    options.uuid = options.uuid or box.info.uuid
    options.uri, options.advertise_uri = address.own(options)
    options.seeds = options.seeds or address.seeds(options)
end

local function start(options, codec)
    local s = swimring.new()
    check(s:set_codec(codec))
    check(s:cfg(options))
    running = s
end

local function change(s, options, codec)
    check(s:reconfigure(options))
    check(s:set_codec(codec))
end

---Raises if `apply` would refuse these options. It cannot tell whether the port is free.
function role.validate(role_config) read(role_config) end

---Starts the node, or changes the running one. It reads the key file anew.
function role.apply(role_config)
    local options, codec = read(role_config)
    add_defaults(options)
    if running then change(running, options, codec) else start(options, codec) end
    shutdown.stop_at_exit(NAME, role)
    require('swimring.metrics').watch(running, 'role')
end

---Hands over any lead, and leaves the cluster.
function role.stop()
    local s = running
    running = nil
    if s then s:quit() end
end

---The role's node, from `apply` until `stop`. Leave ending it to the role.
---@return swimring.Instance?
function role.instance() return running end

-- After a code reloader has cleared `package.loaded`, Tarantool still runs this copy.
package.preload[NAME] = function() return role end

return role
