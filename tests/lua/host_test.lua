-- Life inside a Tarantool process: loading, daemonizing and exiting.
local Process = require('support.process')
local nodes, t = require('support.nodes'), require('support.test')

local function script(text, witness)
    return ([[
        local swimring = require('swimring')
        local s = assert(swimring.new({uri = 0, uuid = %q, heartbeat_rate = 0.05, seeds = %q}))
        assert(s:wait_joined(20))
    ]]):format(nodes.uuid(), witness.cfg.uri) .. text
end

local function only_peer(s)
    for _, member in s:pairs() do
        if member ~= s:self() then return member end
    end
end

local function go_into_the_background()
    -- The port is closed until the child binds it, which may take up to a default heartbeat.
    local witness, statuses = nodes.quiet({heartbeat_rate = 1, ack_timeout = 0.5}), {}
    witness:on_member_event(function(member) statuses[member:status()] = true end)
    local parent = Process.run(script([[
        box.cfg({background = true, pid_file = 'pid', log = 'daemon.log', wal_mode = 'none'})
        s:on_member_event(function(member)
            if member:payload() == 'stop' then s:quit() os.exit(0) end
        end)
        assert(s:set_payload('daemon'))
        require('fiber').sleep(30)
        os.exit(1)
    ]], witness))
    t.eq(parent.exit_code, 0)
    local daemon = t.wait('it is a member', function() return only_peer(witness) end)
    t.wait('the daemon speaks', function() return daemon:payload() == 'daemon' end)
    -- A silent member would be dead after a heartbeat and five timeouts.
    t.sleep(4)
    assert(witness:set_payload('stop'))
    t.wait('the daemon has heard, and quit', function() return statuses.left end)
    t.eq(statuses.dead, nil)
end

-- Several times, since the child races both its parent's exit and Tarantool's own setup.
for run = 1, 6 do
    t.case(('a node made before background = true keeps its membership (%d)'):format(run),
           go_into_the_background)
end

local SEND_SIGTERM = [[
    require('ffi').cdef('int getpid(void); int kill(int, int);')
    require('ffi').C.kill(require('ffi').C.getpid(), 15)
    require('fiber').sleep(30)
]]

for name, ending in pairs({
    ['os.exit'] = 'os.exit(0)',
    ['os.exit with a trigger asleep'] = [[
        s:on_member_event(function() require('fiber').sleep(100) end)
        s:set_payload(1)
        require('fiber').sleep(0.01)
        os.exit(0)
    ]],
    SIGTERM = ("require('fiber').new(function() %s end)"):format(SEND_SIGTERM),
}) do
    t.case(name .. ' with a live node is clean', function()
        local process = Process.run(script(ending, nodes.lively()))
        t.eq(process.exit_code, 0, process:log())
    end)
end

t.case('a node does not change the exit code of a script that SIGTERM cuts short', function()
    -- Tarantool 3 cancels the script, and counts that as its failure.
    local expected = t.IS_TARANTOOL_3 and 1 or 0
    t.eq(Process.run(SEND_SIGTERM).exit_code, expected)
    t.eq(Process.run(script(SEND_SIGTERM, nodes.lively())).exit_code, expected)
end)

t.case('a LuaJIT script that ends with a live node is clean', function()
    t.eq(Process.run(script('', nodes.lively()), 'luajit').exit_code, 0)
end)

t.case('one fiber serves all nodes, and ends with the last', function()
    local process = Process.run([[
        local fiber, uuid = require('fiber'), require('uuid')
        local function drainers()
            local count = 0
            for _, info in pairs(fiber.info({bt = false})) do
                if info.name == 'swimring' then count = count + 1 end
            end
            return count
        end
        for _ = 1, 2 do
            local all = {}
            for i = 1, 3 do all[i] = require('swimring').new({uri = 0, uuid = uuid.str()}) end
            fiber.sleep(0.01)
            io.write(drainers())
            all[1]:delete()
            all = nil
            while drainers() > 0 do collectgarbage() fiber.sleep(0.05) end
        end
        os.exit(0)
    ]])
    t.eq({process.exit_code, process.output}, {0, '11'})
end)

t.case('the module can stand in for the built-in one', function()
    local process = Process.run([[
        package.loaded.swim = require('swimring')
        io.write(require('swim').new({uri = 0, uuid = require('uuid').str()}):stats().members.alive)
        os.exit(0)
    ]])
    t.eq(process.output, '1')
end)

t.case('a missing library is named, with the cure', function()
    local process = Process.run("package.cpath = '' require('swimring')", 'luajit')
    t.contains(process:log(), 'libswimring.so is not in package.cpath; run make')
end)

t.case("a peer's deeply nested bytes do not reach Tarantool's decoder", function()
    local ok, reason = require('swimring.host').decode(('\x91'):rep(60000) .. '\1')
    t.eq({ok, reason}, {false, 'invalid MessagePack: it is nested too deeply'})
end)

t.run({at_once = 8})
