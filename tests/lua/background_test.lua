-- Nodes that are only listened to, in a Tarantool that goes into the background.
local Process = require('support.process')
local nodes, t = require('support.nodes'), require('support.test')

t.case('a daemon keeps a node that it never calls, beside one that it makes later', function()
    local witness, id = nodes.lively({gc_mode = 'off'}), nodes.uuid()
    local parent = Process.run(([[
        local fiber, swimring = require('fiber'), require('swimring')
        local s = assert(swimring.new({uri = 0, uuid = %q, heartbeat_rate = 0.05, seeds = %q}))
        assert(s:wait_joined(20))
        s:on_member_event(function(member)
            if member:payload() == 'stop' then s:quit() os.exit(0) end
        end)
        fiber.sleep(0.1)
        box.cfg({background = true, pid_file = 'pid', log = 'daemon.log', wal_mode = 'none'})
        later = assert(swimring.new({uri = 0, uuid = require('uuid').str()}))
        fiber.sleep(30)
        os.exit(1)
    ]]):format(id, witness.cfg.uri))
    t.eq(parent.exit_code, 0)
    assert(witness:set_payload('stop'))
    t.wait('the daemon has heard, and quit', function()
        local daemon = witness:member_by_uuid(id)
        return daemon and daemon:status() == 'left'
    end)
end)

t.run()
