-- The cases of modules that share a node, which hold in Tarantool and in plain LuaJIT alike.
local host = require('swimring.host')
local nodes, t = require('support.nodes'), require('support.test')

-- A handler that `file` defines.
local function handler(file, reply)
    return assert(loadstring('local reply = ... return function() return reply end',
                             '@' .. file))(reply)
end

local function single()
    local s = nodes.quiet()
    return s, s:self():uuid()
end

t.case('each service, and the unnamed handler, gets only its own calls', function()
    local a, b = nodes.lively(), nodes.lively()
    nodes.join(a, b)
    local to = b:self():uuid()
    assert(b:on_call(handler('app.lua', 'unnamed')))
    assert(b:service('jobs'):on_call(function() error('no luck') end))
    assert(b:service('cache'):on_call(function(member, data) return {member:uri(), data} end))
    collectgarbage()
    t.eq(a:service('cache'):call(to, {7}, 20), {a:self():uri(), {7}})
    t.fails('HandlerFailed', 'no luck', a:service('jobs'):call(to, 'x', 20))
    t.eq(a:call(to, 'x', 20), 'unnamed')
    t.fails('NoHandler', 'no handler for the service "mail"', a:service('mail'):call(to, 'x', 20))
end)

t.case("a module can call a name that another serves, but cannot take its handler", function()
    local s, me = single()
    local theirs, mine = s:service('cache'), s:service('cache')
    theirs:on_call(handler('theirs.lua', 1))
    t.raises('the service "cache" already has a handler, from theirs.lua', mine.on_call, mine,
             handler('mine.lua', 2))
    assert(mine:on_call(nil))
    s:service('cache'):close()
    t.eq(mine:call(me, 'x', 20), 1)
    theirs:close()
    t.fails('NoHandler', '"cache"', mine:call(me, 'x', 20))
    assert(mine:on_call(handler('mine.lua', 2)))
    t.eq(mine:call(me, 'x', 20), 2)
    assert(mine:on_call(nil))
    t.fails('NoHandler', '"cache"', mine:call(me, 'x', 20))
end)

t.case('a reloaded module takes its service over, and may then close the old one', function()
    local s, me = single()
    local old, new = s:service('cache'), s:service('cache')
    old:on_call(handler('cache.lua', 1))
    assert(new:on_call(handler('cache.lua', 2)))
    t.eq(old:call(me, 'x', 20), 2)
    old:close()
    t.eq(new:call(me, 'x', 20), 2)
    new:close()
    t.fails('NoHandler', '"cache"', s:service('cache'):call(me, 'x', 20))
end)

t.case("replacing another module's unnamed or routed handler works, and is logged", function()
    local s, me = single()
    local router, warn, lines = assert(s:router()), host.log.warn, {}
    t.defer(function() host.log.warn = warn end)
    host.log.warn = function(line) table.insert(lines, line) end
    for i, owner in ipairs({s, router}) do
        owner:on_call(handler('first.lua', 1))
        owner:on_call(handler('first.lua', 2))
        t.eq(#lines, i - 1)
        owner:on_call(handler('second.lua', 3))
        t.contains(lines[i], 'a handler from second.lua replaces the one from first.lua')
    end
    t.eq({s:call(me, 'x', 20), (router:call('key', 'x', 20))}, {3, 3})
end)

t.case('names and their number have limits, and a closed service says so', function()
    local s, me = single()
    t.raises('swim:service: expected string name', s.service, s)
    t.fails('IllegalParams', '1 to 64 bytes', s:service(('n'):rep(65)))
    for n = 1, 64 do assert(s:service(('n'):rep(n)):on_call(print)) end
    local v, kept = s:service('more'), s:service('kept')
    t.fails('Full', 'the limit is 64', v:on_call(print))
    t.raises('service:call: first argument is not a service', v.call, me)
    v:close()
    v:close()
    t.fails('SwimError', 'the service is closed', v:on_call(print))
    s:delete()
    t.fails('SwimError', 'the service is closed', kept:call(me, 'x', 20))
    kept:close()
end)
