-- A Tarantool 3 role that runs a node, and its election, as the cluster config says.
-- See docs/tarantool.md.
local host, options = require('swimring.host'), require('swimring.role.options')
local address, shutdown = require('swimring.role.address'), require('swimring.role.shutdown')

local NAME = 'swimring.role'

local role = {}
local running, election, opened_with
-- Once it has had voters, a node keeps its name's UUID until it stops.
local named_uuid

local function has_failover()
    for _, name in ipairs(require('config'):get('roles', {instance = box.info.name}) or {}) do
        if name == 'swimring.failover' then return true end
    end
    return false
end

local function add_defaults(given)
    local node = given.node
    if given.election then
        options.add_election_defaults(given, {
            name = box.info.name, dir = box.cfg.memtx_dir, has_failover = has_failover(),
        })
        named_uuid = node.uuid
    end
    node.uuid = node.uuid or named_uuid or box.info.uuid
    node.uri, node.advertise_uri = address.own(node)
    node.seeds = node.seeds or address.seeds(node)
end

-- Closing the election would end every lock of the other roles, so it stays as it is.
local function change_election(wanted)
    election:set_rank(wanted.rank or 1)
    for _, option in ipairs({'state_dir', 'lease', 'session_ttl', 'preempt_after'}) do
        if wanted[option] ~= opened_with[option] then
            host.log.warn(('%s: the new %s takes effect at a restart'):format(NAME, option))
        end
    end
    if table.concat(wanted.voters, ' ') ~= table.concat(opened_with.voters, ' ') then
        host.log.warn(NAME .. ': a running group changes its voters only by `swimring voters`')
    end
end

---Raises if `apply` would refuse these options. It cannot tell whether the port is free.
function role.validate(role_config) options.read(role_config) end

---Starts the node, or changes the running one. It reads the key file anew.
function role.apply(role_config)
    local given = options.read(role_config)
    add_defaults(given)
    if election and not given.election then
        election:close()
        election = nil
    end
    if running then options.change_node(running, given) else running = options.start_node(given) end
    shutdown.stop_at_exit(NAME, role)
    require('swimring.metrics').watch(running, 'role')
    if election then
        change_election(given.election)
    elseif given.election then
        election, opened_with = options.open_election(running, given, box.info.name), given.election
    end
end

---Hands over any lead, and leaves the cluster.
function role.stop()
    local s = running
    running, election, named_uuid = nil, nil, nil
    if s then s:quit() end
end

---The role's node, from `apply` until `stop`. Leave ending it to the role.
---@return swimring.Instance?
function role.instance() return running end

---The role's election, if the config has `voters`. Leave closing it to the role.
---@return swimring.Election?
function role.election() return election end

-- After a code reloader has cleared `package.loaded`, Tarantool still runs this copy.
package.preload[NAME] = function() return role end

return role
