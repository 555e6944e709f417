-- Where the role's node binds, what it advertises and which seeds it has.
--
-- One rule gives an instance's address from the cluster config, for that instance and for the
-- others alike, so a seed is always an address that its instance has bound and advertises.
local socket, urilib = require('socket'), require('uri')
local args, config = require('swimring.args'), require('swimring.config')
local host = require('swimring.host')

local NAME = 'swimring.role'
local ANY_IPV4, ANY_IPV6, LOOPBACK = '0.0.0.0', '::', '127.0.0.1'
local MAX_SEEDS, LOOKUP_TIMEOUT = 64, 30
local NO_ADDRESS = 'iproto has no IP address that others can use; ' ..
    'set iproto.advertise.peer.uri, or uri in roles_cfg'

local address = {}

---@class swimring.role.Address
---@field host string an IP address without brackets, or a host name
---@field port integer

---@return swimring.role.Address? nil for a Unix socket or a malformed URI
local function parse(uri)
    local parts = uri ~= nil and urilib.parse(tostring(uri):strip():lower())
    if not parts or not tostring(parts.service):find('^%d+$') or parts.unix then return nil end
    local name = parts.ipv6 or parts.host or 'localhost'
    return {host = name == 'localhost' and LOOPBACK or name, port = tonumber(parts.service)}
end

local function is_ipv6(a) return a.host:find(':') ~= nil end

-- IPv4 comes first, since stock members can reach it too.
local function ipv4_first(list)
    local sorted = {}
    for _, takes_ipv6 in ipairs({false, true}) do
        for _, a in ipairs(list) do
            if is_ipv6(a) == takes_ipv6 then table.insert(sorted, a) end
        end
    end
    return sorted
end

local function parse_all(listeners)
    local all = {}
    for _, listener in ipairs(type(listeners) == 'table' and listeners or {listeners}) do
        all[#all + 1] = parse(type(listener) == 'table' and listener.uri or listener)
    end
    return ipv4_first(all)
end

local function format(a)
    return a and (is_ipv6(a) and '[%s]:%d' or '%s:%d'):format(a.host, a.port)
end

local function first(list, predicate)
    for _, item in ipairs(list) do
        if predicate(item) then return item end
    end
end

local function is_name(a) return not is_ipv6(a) and a.host:find('%a') ~= nil end

local function is_loopback(a) return a.host == '::1' or a.host:find('^127%.[%d.]+$') ~= nil end

local function is_any(a) return a.host == ANY_IPV4 or a.host == ANY_IPV6 end

-- Whether a socket on `bound` serves the family of `a`. That of a name is not known yet.
local function serves(bound, a)
    return bound.host == ANY_IPV6 or is_name(a) or is_ipv6(bound) == is_ipv6(a)
end

local function is_usable(a) return not is_any(a) and a.port ~= 0 end

local function is_on_this_host(a)
    local probe = socket(is_ipv6(a) and 'AF_INET6' or 'AF_INET', 'SOCK_DGRAM', 0)
    -- A kernel may be built without IPv6.
    if not probe then return false end
    local is_bound = probe:bind(a.host, 0)
    probe:close()
    return is_bound
end

-- The listener that most can reach. A name, which may stand for loopback, comes after IPv4.
local function best_listener(listeners)
    local function is_public(a) return is_usable(a) and not is_loopback(a) end
    local function is_public_ipv4(a) return is_public(a) and not is_name(a) and not is_ipv6(a) end
    return first(listeners, is_public_ipv4) or
        first(listeners, is_public) or first(listeners, is_usable)
end

local function setting(instance, path) return require('config'):get(path, {instance = instance}) end

-- The URI that the node of an instance advertises, if the config gives one.
local function advertised_uri(instance, options)
    if options.advertise_uri ~= nil then return options.advertise_uri end
    local bound = parse(options.uri)
    if options.uri ~= nil and not (bound and is_any(bound)) then return options.uri end
    local iproto = parse(setting(instance, 'iproto.advertise.peer.uri')) or
        best_listener(parse_all(setting(instance, 'iproto.listen')))
    return format(iproto and {host = iproto.host, port = (bound or iproto).port})
end

-- Yields for a host name. One that is not found is reported later, by `s:cfg`.
local function look_up(a)
    if not is_name(a) then return {a} end
    local hints, all = {type = 'SOCK_DGRAM'}, {}
    for i, found in ipairs(socket.getaddrinfo(a.host, a.port, LOOKUP_TIMEOUT, hints) or {}) do
        all[i] = {host = found.host, port = a.port}
    end
    return ipv4_first(all)
end

---The `uri` and the `advertise_uri` of this instance's node. May yield.
---@param options swimring.Options what `roles_cfg` says
---@return swimring.Uri uri
---@return swimring.Uri? advertise_uri nil where it is the same
function address.own(options)
    local advertised = advertised_uri(box.info.name, options)
    if options.uri then return options.uri, advertised ~= options.uri and advertised or nil end

    -- Only `box.info` has the port that iproto got for port 0.
    local listeners = parse_all(box.info.listen)
    local wanted = parse(advertised) or best_listener(listeners) or args.raise(NAME, NO_ADDRESS)
    local found = look_up(wanted)
    local function is_outward(a) return not is_loopback(a) and serves(a, found[1] or wanted) end
    local on_port = first(listeners, function(a) return is_outward(a) and a.port == wanted.port end)
    if on_port and is_any(on_port) then return format(on_port), format(wanted) end

    local own = first(found, is_on_this_host)
    -- Debian gives the host's own name a loopback address, which is not what others look up.
    if own and is_name(wanted) and is_loopback(own) then own = on_port or own end
    if own then return format(own) end

    -- The address is translated, and leads to where iproto listens.
    local behind_nat = on_port or first(listeners, is_outward) or args.raise(NAME,
        '%s is not an address of this host, and iproto has no listener of its family beyond ' ..
        'loopback; set uri in roles_cfg', format(wanted))
    return format(behind_nat), format(wanted)
end

-- Raises the reason if the instance cannot be a seed of the node that has `options`.
local function seed_of(instance, options)
    local theirs = setting(instance, 'roles_cfg')
    theirs = type(theirs) == 'table' and theirs[NAME] or nil
    theirs = theirs == nil and {} or args.table(theirs, NAME, 'in roles_cfg')
    local uri = advertised_uri(instance, theirs) or error(NO_ADDRESS, 0)
    local checked, refusal = config.from_options({seeds = {uri}})
    config.free(checked or error(tostring(refusal), 0))

    local seed, bound = parse(uri), parse(options.uri)
    if not (seed and bound) then return uri end
    if format(seed) == format(parse(options.advertise_uri) or bound) then
        error(("its address, %s, is this instance's too"):format(uri), 0)
    elseif not serves(bound, seed) then
        error(('%s is of another family, and this instance binds %s'):format(uri, options.uri), 0)
    elseif is_loopback(bound) and not is_name(seed) and not is_on_this_host(seed) then
        error(('%s is on another host, and this instance binds %s'):format(uri, options.uri), 0)
    end
    return uri
end

local function has_role(instance)
    local roles = setting(instance, 'roles')
    return roles ~= nil and first(roles, function(name) return name == NAME end)
end

---The addresses of the other instances that have the role. One that has none is logged and left
---out, so that a mistake in its config stops no other instance.
---@param options swimring.Options with the results of `address.own`
---@return swimring.Uri[]
function address.seeds(options)
    local instances, seeds = {}, {}
    for instance in pairs(require('config'):instances()) do
        if instance ~= box.info.name and has_role(instance) then
            table.insert(instances, instance)
        end
    end
    -- In a large cluster all pick the same ones, and so meet there.
    table.sort(instances)
    for _, instance in ipairs(instances) do
        if #seeds == MAX_SEEDS then break end
        local ok, result = pcall(seed_of, instance, options)
        if ok then
            table.insert(seeds, result)
        else
            host.log.warn(('%s: instance %s is not a seed: %s'):format(NAME, instance, result))
        end
    end
    return seeds
end

return address
