-- Instances of Tarantool 3 that start from one YAML config, each on a host of its own.
local fio, yaml = require('fio'), require('yaml')
local Process = require('support.process')
local nodes, t = require('support.nodes'), require('support.test')

local Cluster = {}
Cluster.__index = Cluster

local last_subnet = 0

-- `$1` and so on, in any text of this cluster, stand for the addresses of its hosts.
function Cluster.new()
    last_subnet = last_subnet + 1
    local self = setmetatable({subnet = last_subnet}, Cluster)
    self.dir = fio.tempdir()
    t.defer(function() fio.rmtree(self.dir) end)
    local command = 'ip link add lan%d type bridge && ip link set lan%d up'
    assert(os.execute(command:format(self.subnet, self.subnet)) == 0)
    return self
end

function Cluster:expand(text) return (text:gsub('%$(%d)', ('10.7.%d.%%1'):format(self.subnet))) end

function Cluster:write(name, text)
    local file = assert(io.open(fio.pathjoin(self.dir, name), 'w'))
    file:write(self:expand(text))
    file:close()
end

-- Takes the YAML of each instance by name, and the YAML that they share.
function Cluster:configure(instances, shared)
    local replicasets = {}
    for name, text in pairs(instances) do
        replicasets[name] = {instances = {[name] = yaml.decode(text)}}
    end
    self:write('config.yaml', yaml.encode(nodes.merge(
        {roles = {'swimring.role'}, groups = {all = {replicasets = replicasets}}},
        yaml.decode(shared or '{}'))))
end

local HOST = [[
    set -e
    mount --bind {dir}/hosts{host} /etc/hosts
    ip link add eth0 type veth peer name {port} netns {pid}
    nsenter --net=/proc/{pid}/ns/net ip link set {port} master lan{subnet} up
    ip address add 10.7.{subnet}.{host}/24 dev eth0
    ip link set lo up
    ip link set eth0 up
    exec "$@"
]]

-- Starts an instance on a new host with this number, and these lines in its /etc/hosts.
function Cluster:start(name, host, hosts_file)
    self:write('hosts' .. host, hosts_file or '127.0.0.1 localhost\n')
    self:write('host' .. host, (HOST:gsub('{(%a+)}', {
        dir = self.dir, host = host, subnet = self.subnet, pid = require('tarantool').pid(),
        port = ('port%d-%d'):format(self.subnet, host),
    })))
    local command = 'unshare --net --mount sh %s/host%d %s --name %s --config %s/config.yaml'
    return Process.start_server(command:format(self.dir, host, t.TARANTOOL, name, self.dir))
end

-- Waits until the instance sees just these addresses alive.
function Cluster:expect(process, uris)
    uris = self:expand(uris)
    t.wait('it sees ' .. uris, function()
        return uris == process:call(function()
            local alive = {}
            for _, member in require('swimring.role').instance():pairs() do
                if member:status() == 'alive' then table.insert(alive, member:uri()) end
            end
            table.sort(alive)
            return table.concat(alive, ' ')
        end)
    end)
end

return Cluster
