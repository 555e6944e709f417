-- Reads the options of `swimring.role`, and starts the node and the election that they describe.
local args, config = require('swimring.args'), require('swimring.config')
local swimring = require('swimring')

local NAME = 'swimring.role'
local MAX_KEY_FILE, MAX_VOTERS = 65536, 9
-- Half the library's lease, so that a short session still outlives an election.
local LEASE = 0.5
-- With failover, a dead master blocks its set for one session.
local LEASES_IN_FAILOVER_SESSION = 3

local options = {}

---@class swimring.role.Options
---@field node swimring.Options
---@field codec table
---@field election swimring.ElectionOptions? if there are voters, which it has by name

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

local function read_voters(value, where, option)
    local seen = {}
    local voters = args.list(value, where, option, function(name)
        local ok, uuid = pcall(swimring.uuid_of, name)
        if not ok then args.raise(where, 'voters: %s', uuid) end
        if seen[uuid:str()] then args.raise(where, 'voters has %s twice', name) end
        seen[uuid:str()] = true
        return name
    end)
    if #voters == 0 or #voters > MAX_VOTERS then
        args.raise(where, 'voters must have 1 to %d names', MAX_VOTERS)
    end
    return voters
end

local function read_delay(value, where, option)
    return value ~= false and args.number(value, where, option .. ', or false')
end

local ELECTION_OPTIONS = {
    voters = read_voters,
    state_dir = args.text,
    lease = args.number,
    session_ttl = args.number,
    rank = args.integer,
    preempt_after = read_delay,
    found = args.boolean,
}

-- Moves the election's options out of the node's.
local function take_election(node)
    local election = {}
    for option, read in pairs(ELECTION_OPTIONS) do
        if node[option] ~= nil then election[option] = read(node[option], NAME, option) end
        node[option] = nil
    end
    if not next(election) then return nil end
    if not election.voters then args.raise(NAME, '%s needs voters', (next(election))) end
    if node.uuid then args.raise(NAME, 'with voters the name gives the UUID, so leave out uuid') end
    election.lease = election.lease or LEASE
    return election
end

---Raises if the options are wrong. It cannot tell whether the port is free.
---@param role_config table?
---@return swimring.role.Options
function options.read(role_config)
    local node = copy(role_config, 'in roles_cfg')
    if node.codec then args.raise(NAME, 'the codec comes from key_file, not from the config') end
    local codec = read_codec(node.key_file)
    node.key_file = nil
    local election = take_election(node)
    config.free(check(config.from_options(node)))
    return {node = node, codec = codec, election = election}
end

---Adds the defaults of an instance that has voters.
---@param given swimring.role.Options
---@param instance {name: string, dir: string, has_failover: boolean}
function options.add_election_defaults(given, instance)
    local election = given.election
    given.node.uuid = swimring.uuid_of(instance.name)
    election.state_dir = election.state_dir or instance.dir
    if instance.has_failover then
        election.session_ttl = election.session_ttl or LEASES_IN_FAILOVER_SESSION * election.lease
        -- With stalled disks an election can outlast so short a session, so rank starts none.
        election.preempt_after = election.preempt_after or false
    end
end

---@param given swimring.role.Options
---@return swimring.Instance
function options.start_node(given)
    local s = swimring.new()
    check(s:set_codec(given.codec))
    check(s:cfg(given.node))
    return s
end

---@param s swimring.Instance
---@param given swimring.role.Options
function options.change_node(s, given)
    check(s:reconfigure(given.node))
    check(s:set_codec(given.codec))
end

---Also gives the node the payload by which the `swimring` program names it, unless it has one.
---@param s swimring.Instance
---@param given swimring.role.Options
---@param name string
---@return swimring.Election
function options.open_election(s, given, name)
    if not s:self():payload_str() then check(s:set_payload({name = name})) end
    local election = table.copy(given.election)
    election.voters = {}
    for i, voter in ipairs(given.election.voters) do
        election.voters[i] = swimring.uuid_of(voter)
        s:add_name(voter)
    end
    return check(s:election(election))
end

return options
