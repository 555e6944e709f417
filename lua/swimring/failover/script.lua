-- Boots an instance from a script, where there is no cluster config to do that.
local fiber, fio = require('fiber'), require('fio')
local args, host = require('swimring.args'), require('swimring.host')
local options, swimring = require('swimring.role.options'), require('swimring')
local queue, settings = require('swimring.failover.queue'), require('swimring.failover.settings')

local NAME = 'swimring.failover.start'
local OPTIONS = {
    name = true, set = true, instances = true, priority = true, swimring = true, box = true,
}
local MANAGED = {'read_only', 'replication', 'replication_connect_quorum'}
local RETRY, MAX_SEEDS = 0.05, 64

local script = {}

local function snapshot_dir(cfg)
    local dir = cfg.memtx_dir or '.'
    return fio.abspath(dir:startswith('/') and dir or fio.pathjoin(cfg.work_dir or '.', dir))
end

local function add_addresses(node, own)
    node.uri = node.uri or settings.address(own.uris[own.name])
    node.seeds = type(node.seeds) == 'table' and table.copy(node.seeds) or {node.seeds}
    for _, name in ipairs(own.instances) do
        if name ~= own.name and #node.seeds < MAX_SEEDS then
            table.insert(node.seeds, settings.address(own.uris[name]))
        end
    end
end

---@class swimring.failover.Options
---@field name string
---@field swimring table the options of `swimring.role`, with `voters`
---@field set? string left out, with the rest, on a member that only watches
---@field instances? table<string, any> the set's replication URIs by name
---@field priority? number|false
---@field box? table the options of `box.cfg`

---@class swimring.failover.Script
---@field name string
---@field role swimring.role.Options
---@field settings swimring.failover.Settings? nil on a member that only watches
---@field box table

---Raises if the options are wrong.
---@return swimring.failover.Script
function script.read(given)
    for option in pairs(args.table(given, NAME, 'of options')) do
        if not OPTIONS[option] then args.raise(NAME, 'unknown option %s', tostring(option)) end
    end
    local read = {name = settings.name(given.name, NAME), role = options.read(given.swimring)}
    if not read.role.election then args.raise(NAME, 'swimring.voters is missing') end
    read.box = table.copy(args.table(given.box or {}, NAME, 'box'))
    if given.set or given.instances then
        if not queue.IS_SUPPORTED then
            args.raise(NAME, 'it needs Tarantool 2.6, or 2.11 or later')
        end
        if type(box.cfg) ~= 'function' then args.raise(NAME, 'call it in place of box.cfg') end
        for _, option in ipairs(MANAGED) do
            if read.box[option] ~= nil then args.raise(NAME, 'it sets box.%s itself', option) end
        end
        read.settings = settings.new({
            name = read.name, set = given.set, priority = given.priority,
            uris = args.table(given.instances, NAME, 'instances'),
        })
        add_addresses(read.role.node, read.settings)
    elseif given.box then
        args.raise(NAME, 'box needs set and instances')
    end
    options.add_election_defaults(read.role, {
        name = read.name, dir = snapshot_dir(read.box), has_failover = true,
    })
    return read
end

-- The first instance by name creates the set, once all have said that they have no data.
local function find_source(member, own)
    host.log.info('swimring.failover: waiting for a writable instance, or for all to be empty')
    while true do
        local replies, empty = member.peers:survey(own.instances, {op = 'find_data'}), 0
        for name, reply in pairs(replies) do
            if reply.is_writable then return own.uris[name] end
            if reply.is_empty then empty = empty + 1 end
        end
        if empty == #own.instances and own.name == own.instances[1] then return nil end
        fiber.sleep(RETRY)
    end
end

---Calls `box.cfg`. An instance with data replicates from nobody until it has seen the record.
---@param read swimring.failover.Script
---@param member swimring.failover.Member
function script.boot(read, member)
    local cfg, own = read.box, read.settings
    cfg.listen = cfg.listen or settings.address(own.uris[own.name])
    cfg.read_only, cfg.replication_connect_quorum = true, 0
    local snapshots = fio.glob(fio.pathjoin(snapshot_dir(cfg), '*.snap'))
    if #snapshots == 0 then
        member.is_empty = true
        cfg.replication = find_source(member, own)
        member.is_empty = false
        cfg.read_only = cfg.replication ~= nil
        -- Without a connection, Tarantool would create a set of its own.
        cfg.replication_connect_quorum = cfg.replication and 1 or 0
        -- An instance that is rebuilt then takes its old place in `_cluster`.
        cfg.instance_uuid = cfg.instance_uuid or swimring.uuid_of(own.name):str()
    else
        queue.confirm_snapshot(tonumber(snapshots[#snapshots]:match('(%d+)%.snap$')))
    end
    box.cfg(cfg)
    box.cfg({replication_connect_quorum = 0})
end

return script
