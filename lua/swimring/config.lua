-- Turns the tables that `cfg` and `set_codec` take into the library's configs.
local ffi = require('ffi')
local C, host = require('swimring.library'), require('swimring.host')
local args, errors = require('swimring.args'), require('swimring.errors')
local handle = require('swimring.handle')

---@class swimring.Options
---@field uri? swimring.Uri where to bind; required at first, except for a client
---@field uuid? swimring.Uuid required at first, except for a client
---@field heartbeat_rate? number seconds between probes; 1
---@field ack_timeout? number a silent member is dead after five; 1, or 30 if it is stock
---@field gc_mode? 'on'|'off' whether dead members are dropped; 'on'
---@field seeds? swimring.Uri|swimring.Uri[] where to find the cluster; host names are allowed
---@field advertise_uri? swimring.Uri the address that peers use, where it is not `uri`
---@field cluster? string native members of different names never mix
---@field stall_limit? number seconds that the host may hang; 30 under Tarantool, else no limit
---@field max_packet_size? integer from 512 to 1472, the default
---@field overlay? boolean keep no member table, and know only Pastry peers; at first only
---@field client? boolean use the cluster without being a member; at first only
---@field generation? integer|ffi.cdata* for `swimring.new` only

---@class swimring.Codec
---@field keys? string the text of a key file, in place of all the other fields
---@field algo? 'none'|'aes128'|'aes192'|'aes256'|'des'
---@field mode? 'ecb'|'cbc'|'cfb'|'ofb'|'gcm' 'cbc'
---@field key? string|ffi.cdata*
---@field key_size? integer
---@field accept? swimring.Codec[] further codecs that only receive

local config = {}
local new
new, config.free = handle.type('swimring_config')

local function read_seeds(value, where, name)
    return args.list(type(value) == 'table' and value or {value}, where, name, args.uri)
end

local function set_seeds(target, seeds)
    return C.swimring_config_set_seeds(target, ffi.new('const char *[?]', #seeds, seeds), #seeds)
end

local function read_gc_mode(value, where)
    if value ~= 'on' and value ~= 'off' then args.raise(where, 'unknown gc_mode') end
    return value == 'on'
end

-- For each option, what checks its Lua type and what sets it.
local OPTIONS = {
    uri = {args.uri, C.swimring_config_set_uri},
    uuid = {args.uuid, C.swimring_config_set_uuid},
    heartbeat_rate = {args.number, C.swimring_config_set_heartbeat_rate},
    ack_timeout = {args.number, C.swimring_config_set_ack_timeout},
    gc_mode = {read_gc_mode, C.swimring_config_set_gc_mode},
    seeds = {read_seeds, set_seeds},
    advertise_uri = {args.uri, C.swimring_config_set_advertise_uri},
    cluster = {args.text, C.swimring_config_set_cluster},
    stall_limit = {args.number, C.swimring_config_set_stall_limit},
    max_packet_size = {args.integer, C.swimring_config_set_max_packet_size},
    overlay = {args.boolean, C.swimring_config_set_overlay},
    client = {args.boolean, C.swimring_config_set_client},
}

local function refuse(target, status, where)
    local err = errors.from_status(status, where)
    config.free(target)
    return nil, err
end

---Yields only to look up a host name in `advertise_uri`.
---@param options swimring.Options
---@param bound? swimring.Uri the node's present `uri`, which decides the family of that lookup
---@return ffi.cdata*? config
---@return swimring.Error?
function config.from_options(options, bound)
    local values = {}
    for name, value in pairs(args.table(options, 'swim:cfg', 'configuration')) do
        if not OPTIONS[name] then args.raise('swim:cfg', 'unknown option %s', tostring(name)) end
        if value ~= nil then values[name] = OPTIONS[name][1](value, 'swim:cfg', name) end
    end
    if values.advertise_uri then
        local uri, reason = host.resolve(values.advertise_uri, tostring(values.uri or bound or ''))
        if not uri then return nil, errors.new('SocketError', 'swim.cfg: ' .. reason) end
        values.advertise_uri = uri
    end
    local target = handle.expect(new())
    for name, value in pairs(values) do
        local status = OPTIONS[name][2](target, value)
        if status ~= C.SWIMRING_OK then return refuse(target, status, 'swim.cfg') end
    end
    return target
end

local CODEC_FIELDS = {algo = true, mode = true, key = true, key_size = true, accept = true}

-- Tarantool ignores other fields, and so must we. But a misspelt `mode` would leave packets
-- unauthenticated, and a misspelt `accept` would cut the node off, both without a sign.
local function refuse_misspelt_fields(codec, where)
    for name, value in pairs(codec) do
        local is_mode = type(value) == 'string' and value:lower():find('^%s*gcm%s*$')
        local is_codecs = type(value) == 'table' and type(value[1]) == 'table' and value[1].algo
        if not CODEC_FIELDS[name] and (is_mode or is_codecs) then
            local meant = is_mode and 'mode' or 'accept'
            args.raise(where, 'unknown option %s; did you mean %s?', tostring(name), meant)
        end
    end
end

local function read_codec(codec, where)
    local algo, mode = args.table(codec, where, 'codec configuration').algo, codec.mode
    refuse_misspelt_fields(codec, where)
    if type(algo) ~= 'string' then args.raise(where, 'unknown crypto algorithm') end
    if mode ~= nil and type(mode) ~= 'string' then
        args.raise(where, 'unknown crypto algorithm mode')
    end
    local key, size = args.bytes(codec.key, codec.key_size, where, 'key')
    algo, mode = args.text(algo), mode ~= nil and args.text(mode) or nil
    -- Tarantool counts an unknown name as misuse.
    if C.swimring_codec_check_names(algo, mode) ~= C.SWIMRING_OK then
        args.raise(where, '%s', ffi.string(C.swimring_last_error()))
    end
    return {algo, mode, key, math.max(size, 0)}
end

local function from_keys(codec, where)
    for name, value in pairs(codec) do
        if name ~= 'keys' and value ~= nil then
            args.raise(where, 'keys cannot be combined with %s', tostring(name))
        end
    end
    local keys = args.text(codec.keys, where, 'keys')
    local target = handle.expect(new())
    local status = C.swimring_config_set_keys(target, keys)
    if status ~= C.SWIMRING_OK then return refuse(target, status, 'swim.set_codec') end
    return target
end

---@param codec swimring.Codec
---@return ffi.cdata*? config
---@return swimring.Error?
function config.from_codec(codec)
    local where = 'swim:set_codec'
    if type(codec) == 'table' and codec.keys ~= nil then return from_keys(codec, where) end
    local sending = read_codec(codec, where)
    local accepted = codec.accept == nil and {} or codec.accept
    local codecs = args.list(accepted, where, 'accept', read_codec)
    table.insert(codecs, 1, sending)
    local target = handle.expect(new())
    for i, arguments in ipairs(codecs) do
        local set = i == 1 and C.swimring_config_set_codec or C.swimring_config_accept_codec
        local status = set(target, unpack(arguments, 1, 4))
        if status ~= C.SWIMRING_OK then return refuse(target, status, 'swim.set_codec') end
    end
    return target
end

return config
