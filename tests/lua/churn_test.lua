-- Random commands, packets, yields and collections, long enough for the JIT to compile all of it.
-- SEED picks another run.
local fiber = require('fiber')
local Puppet = require('support.puppet')
local nodes, t = require('support.nodes'), require('support.test')

local SEED, STEPS, MEMBERS = tonumber(os.getenv('SEED')) or 1, 30000, 40

local function summary(member)
    return {member:status(), member:uri(), tostring(member:incarnation()), member:payload_str()}
end

t.case(('a copy kept by a slow trigger ends equal to the table (SEED=%d)'):format(SEED), function()
    math.randomseed(SEED)
    local s, copy, problems = nodes.new(), {}, {}
    s:on_member_event(function(member, event)
        local id = member:uuid():str()
        if event:is_new() == (copy[id] ~= nil) then table.insert(problems, id) end
        copy[id] = not event:is_drop() and summary(member) or nil
        if math.random(50) == 1 then fiber.sleep(0.001) end
    end)
    assert(s:cfg({uri = nodes.uri(), uuid = nodes.uuid(), heartbeat_rate = 3600}))
    local puppets = {}
    for i = 1, MEMBERS do puppets[i] = Puppet.new() end

    local actions = {
        function(puppet)
            local is_new = s:member_by_uuid(puppet.uuid) == nil
            t.eq(s:add_member(puppet) == true, is_new, 'success of add_member')
            t.eq(s:member_by_uuid(puppet.uuid):is_dropped(), false)
        end,
        function(puppet)
            local size, member = s:size(), s:member_by_uuid(puppet.uuid)
            assert(s:remove_member(puppet.uuid))
            t.eq({s:size(), s:member_by_uuid(puppet.uuid)}, {member and size - 1 or size})
            assert(not member or member:is_dropped())
        end,
        function(puppet)
            puppet.version = puppet.version + 1
            puppet:ping(s, puppet:record({payload = tostring(math.random())}))
        end,
        function(puppet) puppet:quit(s) end,
        function(puppet)
            assert(s:set_payload(puppet.port))
            t.eq(s:self():payload(), puppet.port)
        end,
        function()
            local count = 0
            for id, member in s:pairs() do
                assert(s:member_by_uuid(id) == member)
                count = count + 1
            end
            t.eq(count, s:size())
        end,
        function() collectgarbage('step') end,
        function() fiber.sleep(0) end,
    }
    for _ = 1, STEPS do actions[math.random(#actions)](puppets[math.random(MEMBERS)]) end

    t.wait('the copy has caught up', function()
        local table_now = {}
        for id, member in s:pairs() do table_now[id:str()] = summary(member) end
        return pcall(t.eq, copy, table_now)
    end)
    t.eq(problems, {}, 'members whose first event was not the only new one')
end)

t.run()
