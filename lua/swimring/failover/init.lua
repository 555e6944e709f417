-- Master failover for Tarantool: a role on Tarantool 3, and `start` for a script.
-- See docs/failover.md.
local args, errors = require('swimring.args'), require('swimring.errors')
local host, Member = require('swimring.host'), require('swimring.failover.member')
local options, role = require('swimring.role.options'), require('swimring.role')
local script, settings = require('swimring.failover.script'), require('swimring.failover.settings')
local Triggers = require('swimring.triggers')

local NAME = 'swimring.failover'

local failover = {dependencies = {'swimring.role'}}
-- `own_node` is the node that `start` made.
local member, own_node
local watchers = {}

local function on_master(set, master)
    for watcher in pairs(watchers) do watcher.triggers:post(set, table.copy(master)) end
end

---Raises if `apply` would refuse these options.
function failover.validate(role_config)
    settings.from_config(role_config)
    local of_role = (require('config'):get('roles_cfg') or {})['swimring.role']
    if not options.read(of_role).election then args.raise(NAME, 'swimring.role needs voters') end
end

---Watches every set's master, and with `replication.failover: supervised` looks after this set.
function failover.apply(role_config)
    member = member or Member.open(role.instance(), role.election(), on_master)
    local own = settings.from_config(role_config)
    if own then return member:supervise(own) end
    member:stop_supervising(true)
    host.log.info(NAME .. ': this instance is anonymous or not supervised, so it only watches')
end

---Starts a node, its election and the instance. Call it in place of `box.cfg`.
---@param given swimring.failover.Options
---@return swimring.Instance
function failover.start(given)
    if member then args.raise(NAME, 'it has been started already') end
    local read = script.read(given)
    own_node = options.start_node(read.role)
    local ok, err = pcall(function()
        local election = options.open_election(own_node, read.role, read.name)
        member = Member.open(own_node, election, on_master)
        if not read.settings then return end
        script.boot(read, member)
        member:supervise(read.settings)
    end)
    if not ok then
        failover.stop()
        error(err, 0)
    end
    box.ctl.on_shutdown(failover.stop)
    return own_node
end

---A master hands over, and the instance stays read-only.
function failover.stop()
    local stopped, node = member, own_node
    member, own_node = nil, nil
    if stopped and not node and require('config'):get('replication.failover') ~= 'supervised' then
        stopped:stop_supervising(true)
    end
    if stopped then stopped:close() end
    if node then node:quit() end
end

---The election that it runs on, whether the role or `start` opened that.
---@return swimring.Election?
function failover.election() return member and member.election end

---The master of each set that has one, as last heard. It does not yield.
---@return table<string, swimring.failover.Master>
function failover.masters() return table.deepcopy(member and member.records.masters or {}) end

---Calls `fn` in a fiber for each set that has a master, and then at each change, with nil for none.
---@param fn fun(set: string, master: swimring.failover.Master?)
---@return {close: fun()}
function failover.watch(fn)
    if type(fn) ~= 'function' then args.raise(NAME .. '.watch', 'expected function') end
    local watcher = {triggers = Triggers.new('swimring master handler')}
    watcher.triggers:set(NAME .. '.watch', fn)
    function watcher.close()
        watchers[watcher] = nil
        watcher.triggers:discard()
    end
    watchers[watcher] = true
    for set, master in pairs(failover.masters()) do watcher.triggers:post(set, master) end
    return watcher
end

local function run(command, given)
    local request = Member.read_command(command, given)
    if not member then return nil, errors.new('SwimError', NAME .. ' is not running') end
    local ok, result = pcall(member.run, member, command, request)
    if ok then return result end
    if host.is_cancelled() then error(result, 0) end
    return nil, host.is_error(result) and result or errors.new('Refused', tostring(result))
end

---Asks the voters and the instances.
---@param set string? all by default
---@return swimring.failover.SetStatus[]?, swimring.Error?
function failover.status(set) return run('status', {set = set}) end

---Makes an instance the master of its set, and waits until it is writable.
---@param instance string
---@param given? {force: boolean?, timeout: number?} `force` accepts a loss if there is no master
---@return {set: string, master: string, term: integer}?, swimring.Error?
function failover.switch(instance, given)
    given = table.copy(given == nil and {} or args.table(given, NAME .. '.switch', 'of options'))
    for option in pairs(given) do
        if option ~= 'force' and option ~= 'timeout' then
            args.raise(NAME .. '.switch', 'unknown option %s', tostring(option))
        end
    end
    given.instance = instance
    return run('switch', given)
end

---Until `resume`, only `switch` changes the master.
---@param set string? all by default
---@return string[]? sets, swimring.Error?
function failover.pause(set) return run('pause', {set = set}) end

---@param set string? all by default
---@return string[]? sets, swimring.Error?
function failover.resume(set) return run('resume', {set = set}) end

-- After a code reloader has cleared `package.loaded`, this copy is still the one that runs.
package.preload[NAME] = function() return failover end

return failover
