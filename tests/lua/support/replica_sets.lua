-- Replica sets under failover, each instance on a host of its own: roles on Tarantool 3, and
-- scripts before that. The benchmark uses it too.
local clock, fiber, fio = require('clock'), require('fiber'), require('fio')
local json, net_box, popen = require('json'), require('net.box'), require('popen')
local uuid, yaml = require('uuid'), require('yaml')

local HAS_ROLES = tonumber(_TARANTOOL:match('^%d+')) >= 3
local PATIENCE, PORT = 40, 3301

local Sets = {PROGRAM = package.search('libswimring'):gsub('libswimring.so$', 'swimring')}
Sets.__index = Sets

local function end_of(process)
    while process.status.state == 'alive' do fiber.sleep(0.001) end
    return process.status.exit_code or process.status.signame
end

---Runs a shell command. Returns its output and its exit code.
function Sets.shell(command)
    local process, output = assert(popen.shell(('{ %s\n} 2>&1'):format(command), 'r')), ''
    repeat
        local more = assert(process:read({timeout = PATIENCE}))
        output = output .. more
    until more == ''
    local code = end_of(process)
    process:close()
    return output, code
end

local function run(command, ...)
    local output, code = Sets.shell(command:format(...))
    assert(code == 0, output)
end

local function write_file(path, text)
    local file = assert(io.open(path, 'w'))
    file:write(text)
    file:close()
end

local last_subnet = 0

-- The namespace outlives the instance, so a killed one's port is closed and not silent.
local function add_host(self, name)
    local number = #self.names + 1
    local holder = assert(popen.shell('exec unshare --net sh -c "echo; exec cat"', 'rw'))
    holder:read()
    local host = {holder = holder, ip = ('10.8.%d.%d'):format(self.subnet, number)}
    host.uri, host.dir = host.ip .. ':' .. PORT, fio.pathjoin(self.dir, name)
    host.enter = ('nsenter --net=/proc/%d/ns/net'):format(holder.pid)
    self.hosts[name], self.names[number] = host, name
    assert(fio.mkdir(host.dir))
    local port = ('set%d-%d'):format(self.subnet, number)
    run('ip link add %s master set%d up type veth peer name eth0 netns %d && %s sh -c ' ..
        '"ip address add %s/24 dev eth0 && ip link set eth0 up && ip link set lo up"',
        port, self.subnet, holder.pid, host.enter, host.ip)
end

local function configure_roles(self)
    local options, replicasets = self.options, {}
    for set, names in pairs(options.sets) do
        replicasets[set] = {instances = {}}
        for _, name in ipairs(names) do
            replicasets[set].instances[name] = {
                iproto = {listen = {{uri = self.hosts[name].uri}}},
                roles_cfg = options.priority[name] ~= nil and
                    {['swimring.failover'] = {priority = options.priority[name]}} or nil,
            }
        end
    end
    write_file(self.dir .. '/config.yaml', yaml.encode({
        credentials = {users = {guest = {roles = {'super'}}}},
        replication = {
            failover = options.is_raft and 'election' or 'supervised',
            synchro_quorum = options.quorum, timeout = options.timeout,
            connect_timeout = options.timeout and options.timeout * 5,
        },
        snapshot = {dir = '.'}, wal = {dir = '.'},
        roles = not options.is_raft and {'swimring.role', 'swimring.failover'} or nil,
        roles_cfg = {['swimring.role'] = self.node},
        groups = {all = {replicasets = replicasets}},
    }))
end

local function configure_scripts(self)
    local options = self.options
    for set, names in pairs(options.sets) do
        local instances = {}
        for _, name in ipairs(names) do instances[name] = self.hosts[name].uri end
        for _, name in ipairs(names) do
            write_file(self.hosts[name].dir .. '/main.lua', ([[
                require('swimring.failover').start(require('json').decode(%q))
                box.once('access', box.schema.user.grant, 'guest', 'super')
            ]]):format(json.encode({
                name = name, set = set, instances = instances, priority = options.priority[name],
                swimring = self.node,
                box = {
                    replication_synchro_quorum = options.quorum or math.floor(#names / 2) + 1,
                    replication_timeout = options.timeout,
                },
            })))
        end
    end
end

---Options: `sets` (names by set), `voters`, `priority` (by name), `quorum`, `node` (more options
---of the role), `timeout` (replication's) and `is_raft`. A voter named `witness` is an agent.
function Sets.new(options)
    last_subnet = last_subnet + 1
    options.priority = options.priority or {}
    local self = setmetatable({
        options = options, subnet = last_subnet, dir = fio.tempdir(), hosts = {}, names = {},
        node = table.copy(options.node or {}),
    }, Sets)
    run('ip link add set%d up type bridge && ip address add 10.8.%d.254/24 dev set%d',
        self.subnet, self.subnet, self.subnet)
    self.node.voters, self.node.seeds = options.voters, {}
    for _, names in pairs(options.sets) do
        for _, name in ipairs(names) do add_host(self, name) end
    end
    for _, name in ipairs(options.voters) do
        if not self.hosts[name] then add_host(self, name) end
        table.insert(self.node.seeds, self.hosts[name].uri)
    end
    if HAS_ROLES then configure_roles(self) else configure_scripts(self) end
    return self
end

---Starts a member. `first` is Lua that an instance runs before it boots.
function Sets:start(name, first)
    local host = self.hosts[name]
    local command = ('"$TARANTOOL" -e "%s" %s'):format(first or '',
        HAS_ROLES and ('--name %s --config ../config.yaml'):format(name) or 'main.lua')
    if name == 'witness' then
        command = ('%s agent --name witness --bind %s --join %s --voters %s --state-dir . ' ..
            '--lease 0.5'):format(Sets.PROGRAM, host.uri, table.concat(self.node.seeds, ','),
                                  table.concat(self.node.voters, ','))
    end
    if host.has_rebooted then
        command = "unshare --mount sh -c 'mount --bind boot_id /proc/sys/kernel/random/boot_id" ..
            [[ && exec "$@"' sh ]] .. command
    end
    host.process = assert(popen.shell(('cd %s && exec setpriv --pdeathsig KILL %s %s >>log 2>&1')
        :format(host.dir, host.enter, command)))
end

function Sets:signal(name, signal) self.hosts[name].process:signal(popen.signal[signal]) end

function Sets:is_running(name)
    local process = self.hosts[name].process
    return process ~= nil and process.status.state == 'alive'
end

---Signals a member, and returns its exit code when it has ended.
function Sets:stop(name, signal)
    local host = self.hosts[name]
    if not host.process then return end
    if self:is_running(name) then self:signal(name, signal or 'SIGKILL') end
    local code = end_of(host.process)
    host.process:close()
    host.process = nil
    return code
end

---Kills a member. From its next start, the kernel shows it another boot id.
function Sets:power_off(name)
    self:stop(name)
    self.hosts[name].has_rebooted = true
    write_file(self.hosts[name].dir .. '/boot_id', uuid.str() .. '\n')
end

---What the manual says to do with a diverged instance.
function Sets:rebuild(name)
    self:stop(name)
    run('cd %s && rm -f *.snap *.xlog *.vylog', self.hosts[name].dir)
    self:start(name)
end

function Sets:connection(name)
    local host = self.hosts[name]
    host.connection = host.connection or
        net_box.connect(host.uri, {wait_connected = false, reconnect_after = 0.05})
    return host.connection
end

---Runs Lua on an instance, and returns the result; nil and the error if that fails.
function Sets:try(name, code, arguments, timeout)
    local connection = self:connection(name)
    local ok, result = pcall(connection.eval, connection, code, arguments, {timeout = timeout or 1})
    if not ok then return nil, result end
    return result ~= nil and result or false
end

function Sets:eval(name, code, ...)
    self:wait(name .. ' answers', function() return self:try(name, 'return true') end)
    local result, err = self:try(name, code, {...}, PATIENCE)
    if result == nil then error(('%s: %s'):format(name, err), 2) end
    return result
end

function Sets:log(name)
    local file = io.open(self.hosts[name].dir .. '/log')
    local text = file and file:read('*a') or ''
    if file then file:close() end
    return text
end

---Waits until `condition` returns a true value, and returns that. A failure shows the logs' ends.
function Sets:wait(what, condition)
    local deadline = clock.monotonic() + PATIENCE
    repeat
        local result = condition()
        if result then return result end
        fiber.sleep(0.02)
    until clock.monotonic() > deadline
    local report = {'timed out waiting until ' .. what, (self:command('status'))}
    for _, name in ipairs(self.names) do
        table.insert(report, ('== %s\n%s'):format(name, self:log(name):sub(-1200)))
    end
    error(table.concat(report, '\n'), 2)
end

---Runs `swimring failover`. Returns its output and its exit code.
function Sets:command(arguments)
    return Sets.shell(('%s failover %s --timeout 20 --join %s'):format(
        Sets.PROGRAM, arguments, table.concat(self.node.seeds, ',')))
end

---The instance of a set that is writable, if any.
function Sets:writable(set)
    for _, name in ipairs(self.options.sets[set]) do
        if self:is_running(name) and self:try(name, 'return not box.info.ro', {}, 0.2) then
            return name
        end
    end
end

---What an instance gives as the status of a set, with the instances by name.
function Sets:status(name, set)
    local status = self:try(name, "return require('swimring.failover').status(...)[1]", {set}, 3)
    for _, row in ipairs(status and status.instances or {}) do status[row.name] = row end
    return status
end

---Waits until a set has a master, and all its other instances could succeed it. Returns the master.
function Sets:wait_whole(set)
    local names = self.options.sets[set]
    return self:wait(set .. ' is whole', function()
        local status = self:status(names[1], set)
        if not (status and status.master and status.term > 0) then return nil end
        for _, name in ipairs(names) do
            local is_ready = status[name].state == 'replica' or
                self.options.priority[name] == false and status[name].behind
            if name ~= status.master and not is_ready then return nil end
        end
        return status.master
    end)
end

---Makes the spaces `synchronous`, if there is a quorum to have, and `asynchronous`.
function Sets:create_spaces(master)
    self:eval(master, [[
        box.schema.space.create('asynchronous'):create_index('id')
        if ... then box.schema.space.create('synchronous', {is_sync = true}):create_index('id') end
    ]], self.options.quorum ~= 1)
end

---Starts every member, and waits until each set is whole and has its spaces.
function Sets:boot()
    for _, name in ipairs(self.names) do self:start(name) end
    for set in pairs(self.options.sets) do
        local master = self:wait_whole(set)
        self:create_spaces(master)
        self:wait_replicated(set, master)
    end
    return self
end

function Sets:wait_replicated(set, master)
    local ROWS = 'return box.info.signature - (box.info.vclock[0] or 0)'
    local rows = self:eval(master, ROWS)
    for _, name in ipairs(self.options.sets[set]) do
        self:wait(name .. ' has the rows of ' .. master, function()
            return (self:try(name, ROWS) or 0) >= rows
        end)
    end
end

local last_table = 0

---Has a host drop the packets from these members that fit an nftables `match`. Returns a function
---that undoes it.
function Sets:drop(name, senders, match)
    last_table = last_table + 1
    local table_name, enter, ips = 'inet drop' .. last_table, self.hosts[name].enter, {}
    for i, sender in ipairs(senders) do ips[i] = self.hosts[sender].ip end
    run("%s nft 'add table %s; add chain %s input { type filter hook input priority 0; }; " ..
        "add rule %s input ip saddr { %s } %s drop'", enter, table_name, table_name, table_name,
        table.concat(ips, ', '), match or '')
    return function() run('%s nft delete table %s', enter, table_name) end
end

---Every member but this one.
function Sets:others(name)
    local others = {}
    for _, other in ipairs(self.names) do
        if other ~= name then table.insert(others, other) end
    end
    return others
end

---Cuts a member off from the others, but not from its clients. Returns a function that undoes it.
function Sets:isolate(name)
    local heals = {self:drop(name, self:others(name))}
    for _, other in ipairs(self:others(name)) do table.insert(heals, self:drop(other, {name})) end
    return function()
        for _, heal in ipairs(heals) do heal() end
    end
end

function Sets:close()
    for name, host in pairs(self.hosts) do
        if host.connection then host.connection:close() end
        if host.process then self:stop(name) end
        host.holder:close()
    end
    if os.getenv('KEEP_LOGS') then run('cp -r %s "$KEEP_LOGS"', self.dir) end
    fio.rmtree(self.dir)
end

return Sets
