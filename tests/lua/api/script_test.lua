-- Whether Tarantool stays when a script ends.
local Process = require('support.process')
local nodes, t = require('support.nodes'), require('support.test')

local function script(options, ending)
    return ('local s = require(%q).new({uri = %q, uuid = %q}) %s')
        :format(os.getenv('MODULE'), options.uri, options.uuid, ending)
end

t.case('a script that has deleted its instance exits', function()
    for _, ending in ipairs({'s:delete()', "require('fiber').sleep(0.01) s:delete()"}) do
        local options = {uri = nodes.uri(), uuid = nodes.uuid()}
        t.eq(Process.run(script(options, ending)).exit_code, 0)
    end
end)

t.case('a script that leaves a trigger behind goes on serving', function()
    local options, s = {uri = nodes.uri(), uuid = nodes.uuid()}, nodes.lively()
    assert(s:set_payload('exit') and s:add_member(options))
    local process = Process.run(script(options, [[
        s:on_member_event(function(member)
            collectgarbage()
            if member:payload() == 'exit' then os.exit(40 + s:size()) end
        end)
    ]]))
    t.eq(process.exit_code, 42)
end)

t.run()
