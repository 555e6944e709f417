-- Each part of the protocol with real Tarantool nodes, in each role and under every codec.
local Process, Remote = require('support.process'), require('support.remote')
local firewall, nodes = require('support.firewall'), require('support.nodes')
local t = require('support.test')

-- Stock nodes notice a failure only if ack_timeout is below heartbeat_rate.
local WATCHFUL = {heartbeat_rate = 0.1, ack_timeout = 0.05, gc_mode = 'off'}
local TRUSTING = {heartbeat_rate = 0.05, ack_timeout = 60}
local WEST, EAST = '127.0.1.1', '127.0.2.1'

local function big_payload(tag) return (tag .. '\0\xff'):rep(1200):sub(1, 1200) end

-- Each gets a starter of nodes for the side that plays the role, and one for the other side.
local roles = {}

function roles.joiner(actor, other)
    local seed, member, joiner = other(), other(), actor()
    Remote.form({seed, member})
    joiner:call('probe_member', seed.uri)
    Remote.converge({seed, member, joiner})
    member:expect(joiner, {uri = joiner.uri})
end

-- A stock node adds a member only on a ping or an ack, so crossing the cut proves the forwarding.
function roles.proxy(actor, other)
    local function at(ip) return nodes.merge(WATCHFUL, {uri = ip .. ':' .. nodes.port()}) end
    local proxy, west, east = actor(), other(at(WEST)), actor(at(EAST))
    west:add(proxy)
    east:add(proxy)
    local far_east = other(at(EAST))
    far_east:add(proxy)
    Remote.converge({proxy, east, far_east})
    west:expect(proxy)
    for _, target in ipairs({east, far_east}) do
        t.wait('a routed ping arrives', function()
            -- A stock node tries its proxies only once for each suspicion.
            if west:view(target).status ~= 'alive' then
                west:call('remove_member', target.uuid)
                -- Gossip may have brought it back already; the wait then tries again.
                pcall(west.add, west, target)
            end
            t.sleep(0.3)
            return target:view(west).status
        end)
        west:expect(target)
    end
end

function roles.quitter(actor, other)
    local witness, quitter = unpack(Remote.form({other(), actor()}))
    quitter:call('quit')
    witness:expect_report(quitter, 'left')
    t.wait('it is dropped', function() return witness:view(quitter).status == nil end)
end

function roles.victim(actor, other)
    local witness, victim = unpack(Remote.form({other(WATCHFUL), actor()}))
    victim:call('delete')
    witness:expect(victim, {status = 'dead'})
end

-- The accused hears the accusation, but its answers are lost for a while.
function roles.refuter(actor, other)
    local accuser, accused = unpack(Remote.form({other(WATCHFUL), actor()}))
    local before = accused:view(accused).version
    local heal = firewall.drop('udp sport ' .. accused.uri:match('%d+$'))
    t.wait('it refutes', function() return accused:view(accused).version > before end)
    heal()
    t.wait('the refutation is believed', function()
        local view = accuser:view(accused)
        return view.status == 'alive' and view.version > before
    end)
end

roles['changer of UUID'] = function(actor, other)
    local witness, changer = unpack(Remote.form({other(), actor({payload = 'kept'})}))
    local renamed = {uuid = nodes.uuid(), uri = changer.uri}
    changer:call('cfg', {uuid = renamed.uuid})
    witness:expect(renamed, {status = 'alive', uri = changer.uri, payload = 'kept'})
    witness:expect_report(changer, 'left')
end

roles['changer of URI'] = function(actor, other)
    local witness, changer = unpack(Remote.form({other(), actor()}))
    local uri = nodes.uri()
    changer:call('cfg', {uri = uri})
    witness:expect(changer, {status = 'alive', uri = uri})
end

roles['author of 1,200-byte payloads'] = function(actor, other)
    local reader, author = unpack(Remote.form({other(), actor({payload = big_payload('one')})}))
    reader:expect(author, {payload = big_payload('one')})
    author:call('set_payload_raw', big_payload('two'))
    reader:expect(author, {payload = big_payload('two')})
end

local codecs = {{algo = 'none'}}
for algo, size in pairs({aes128 = 16, aes192 = 24, aes256 = 32, des = 8}) do
    for _, mode in ipairs({'ecb', 'cbc', 'cfb', 'ofb'}) do
        local key = ('0123456789abcdefghijklmnopqrstuv'):sub(1, size)
        table.insert(codecs, {algo = algo, mode = mode, key = key})
    end
end

local function play(role, codec, actor_is_stock)
    local function starter(process, module)
        return function(options)
            return Remote.new(process, module, nodes.merge(TRUSTING, {codec = codec}, options))
        end
    end
    local stock = starter(Remote.stock_process(), 'swim')
    local ours = starter(Process.here, 'swimring')
    if actor_is_stock then role(stock, ours) else role(ours, stock) end
end

firewall.cut(WEST, EAST)
for _, codec in ipairs(codecs) do
    for name, role in pairs(roles) do
        for actor, is_stock in pairs({stock = true, swimring = false}) do
            local title = ('%s as %s under %s %s'):format(actor, name, codec.algo, codec.mode or '')
            t.case(title, function() play(role, codec, is_stock) end)
        end
    end
end

t.run({at_once = 8})
