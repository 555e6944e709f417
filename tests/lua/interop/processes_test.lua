-- What only separate processes show, and the check that the other interop tests rest on.
local Process, Puppet = require('support.process'), require('support.puppet')
local Remote = require('support.remote')
local nodes, t = require('support.nodes'), require('support.test')

local TIMERS = {heartbeat_rate = 0.1, ack_timeout = 0.05, gc_mode = 'off'}

for victim_module, witness_module in pairs({swim = 'swimring', swimring = 'swim'}) do
    t.case(('%s notices a killed %s process'):format(witness_module, victim_module), function()
        local process = Process.start()
        local victim = Remote.new(process, victim_module, TIMERS)
        local witness = Remote.new(Process.start(), witness_module, TIMERS)
        Remote.form({witness, victim})
        process:signal('SIGKILL')
        witness:expect(victim, {status = 'dead'})
    end)
end

t.case('both modules trade Lua values as payloads in one process', function()
    local value = {name = 'x', list = {1, 2.5, box.NULL}, id = require('uuid').new(), big = -1ULL}
    local ours = nodes.lively()
    local stock = assert(require('swim').new({uri = nodes.uri(), uuid = nodes.uuid()}))
    t.defer(function() stock:delete() end)
    assert(ours:set_payload(value) and stock:set_payload(value))
    for _, member in ipairs({nodes.join(ours, stock)}) do
        t.eq(t.wait('the payload arrives', function() return member:payload() end), value)
    end
    t.eq(ours:member_by_uuid(stock:self():uuid()):incarnation() == stock:self():incarnation(), true)
end)

t.case("a stock node's errors do reach the log that the tests read", function()
    local process = Process.start()
    local stock = Remote.new(process, 'swim')
    assert(Puppet.new().socket:sendto('127.0.0.1', stock.uri:match('%d+$'), 'not a packet'))
    t.wait('it logs', function() return process:log():find('invalid meta section') end)
end)

t.run()
