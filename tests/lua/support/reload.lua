-- The cases of a code reloader that hold in Tarantool and in plain LuaJIT alike.
local nodes, t = require('support.nodes'), require('support.test')

local function reload()
    for name in pairs(package.loaded) do
        if name:find('^swimring') then package.loaded[name] = nil end
    end
    nodes.module = require('swimring')
    collectgarbage()
end

t.case('nodes from before and after a reload call each other', function()
    local old = nodes.lively()
    old:on_call(function(_, n) return n + 1 end)
    reload()
    reload()
    local new = nodes.lively()
    new:on_call(function(member, n) return new:call(member:uuid(), n * 2, 20) end)
    nodes.join(old, new)
    t.eq(old:call(new:self():uuid(), 3, 20), 7)
end)

local function election(s) return assert(s:election({voters = 'none'})) end

for name, hold in pairs({
    ['a member trigger'] = function(s, f) s:on_member_event(f) end,
    ['a call handler'] = function(s, f) s:on_call(f) end,
    ['a service handler'] = function(s, f) s:service('v'):on_call(f) end,
    ['a leader trigger'] = function(s, f)
        local e = election(s)
        e:on_change(f)
        e:on_admit(function() return true end)
        e:on_admit(nil)
    end,
    ['an admission handler'] = function(s, f) election(s):on_admit(f) end,
    ['a view trigger'] = function(s, f) election(s):ring('r'):on_change(f) end,
    ['a jump trigger'] = function(s, f) election(s):ring('r'):on_jump(f) end,
    ['a lapse trigger'] = function(s, f)
        local r = election(s):ring('r')
        r:on_lapse(f)
        r:on_token(nil)
    end,
    ['a token handler'] = function(s, f) election(s):ring('r'):on_token(f, 3600) end,
    ['a router trigger'] = function(s, f) s:router():on_change(f) end,
    ['a router handler'] = function(s, f) s:router():on_call(f) end,
}) do
    t.case(name .. ' keeps its node alive if it refers to it, also through a reload', function()
        local weak = setmetatable({}, {__mode = 'v'})
        local function start(key)
            local s = assert(nodes.module.new({uri = nodes.uri(), uuid = nodes.uuid()}))
            weak[key] = s.ptr
            hold(s, key == 'held' and function() return s and nil end or os.clock)
        end
        -- A compiled trace would hold the closure as a constant.
        jit.off(start, true)
        start('held')
        start('free')
        reload()
        t.wait('the other is collected', function() return collectgarbage() and not weak.free end)
        for _ = 1, 3 do
            t.sleep(0.01)
            collectgarbage()
        end
        assert(weak.held, 'it was collected'):close(false)
        t.wait('it is collected', function() return collectgarbage() and not weak.held end)
    end)
end
