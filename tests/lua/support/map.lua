-- Cases about maps, for both hosts.
local nodes, t = require('support.nodes'), require('support.test')
local group = require('support.data_group')

local function ignore() end

t.case('writes are read on another member, with their versions', function()
    local voter, follower = group()
    local m, other = voter:map('settings'), follower:map('settings')
    t.eq({other:get('limit')}, {})
    local first = assert(m:put('limit', {rps = 10}, {if_version = 0}))
    t.eq({other:get('limit', 20)}, {{rps = 10}, first})
    t.fails('Conflict', 'version is ' .. first, other:put('limit', 1, {if_version = 0}))
    local second, third = other:put('limit', false, {if_version = first}), other:put('a', '')
    assert(first < second and second < third)
    t.eq({m:get('limit')}, {false, second})
    t.eq(m:list(), {{key = 'a', value = '', version = third},
                    {key = 'limit', value = false, version = second}})
    t.eq({#m:list('li'), voter:map('other'):list('', 20)}, {1, {}})
    t.fails('Conflict', 'version is ' .. second, m:delete('limit', {if_version = first}))
    t.eq({m:delete('limit', {if_version = second, timeout = 20})}, {true, true})
    t.eq({m:delete('limit')}, {true, false})
end)

t.case('a call with one result returns no second', function()
    local e = group()
    local m = e:map('settings')
    t.eq({select('#', m:put('a', 1)), select('#', m:get('b')), select('#', m:list()),
          select('#', e:storage())}, {1, 1, 1, 1})
end)

t.case('storage lists the channels and the maps', function()
    local voter, follower = group()
    t.eq(follower:storage(20), {})
    assert(voter:map('settings'):put('limit', '10') and voter:channel('news'):publish('hello'))
    t.eq(follower:storage(), {{kind = 'channel', name = 'news', count = 1, bytes = 69},
                              {kind = 'map', name = 'settings', count = 1, bytes = 7}})
end)

t.case('the start_ methods of a map give the same results', function()
    local m, results = group():map('settings'), {}
    local function note(...) table.insert(results, {...}) end
    local function result_of(started)
        assert(started)
        return t.wait('it calls back', function() return table.remove(results) end)
    end
    local version = result_of(m:start_put('a', 1, nil, note))[1]
    t.eq(result_of(m:start_get('a', nil, note)), {1, version})
    t.eq(result_of(m:start_list(nil, 20, note)), {{{key = 'a', value = 1, version = version}}})
    local refused = result_of(m:start_put('a', 2, {if_version = 0}, note))
    t.fails('Conflict', 'map.put', refused[1], refused[2])
    t.eq(result_of(m:start_delete('a', nil, note)), {true, true})
end)

t.case('a watch gives the present values, and then each change', function()
    local voter, follower = group()
    local m, seen = voter:map('settings'), {}
    local old = assert(m:put('other', 0) and m:put('flag/old', true))
    local w = assert(follower:map('settings'):watch('flag/', function(...)
        table.insert(seen, {...})
    end))
    t.eq({w:wait_ready(20), seen}, {true, {{'flag/old', true, old}}})
    local new = assert(m:put('other', 1) and m:put('flag/new', {1}))
    assert(m:delete('flag/old'))
    t.wait('both have come', function() return #seen == 3 end)
    t.eq({seen[2], seen[3]}, {{'flag/new', {1}, new}, {'flag/old', nil, new + 1}})
    w:close()
    assert(m:put('flag/late', 1))
    t.sleep(0.02)
    t.eq({#seen, w:is_open()}, {3, false})
    t.fails('SwimError', 'watch is closed', w:wait_ready())
end)

t.case('an ephemeral key ends with its member', function()
    local voter, follower, all = group()
    assert(follower:map('hosts'):put('second', 'up', {ephemeral = true}))
    local m = voter:map('hosts')
    t.eq(m:get('second'), 'up')
    all[2]:quit()
    t.wait('it is gone', function() return #m:list() == 0 end)
end)

t.case('without a leader, a map times out', function()
    local m = nodes.lively():election({voters = {nodes.uuid()}}):map('settings')
    t.fails('TimedOut', 'map.get', m:get('a', 0.02))
    t.fails('TimedOut', 'map.put', m:put('a', 1, {timeout = 0.02}))
    t.fails('TimedOut', 'present values', m:watch('', ignore):wait_ready(0.02))
end)

t.case('the callbacks that have not run are limited', function()
    local e, ran = nodes.lively():election({voters = {nodes.uuid()}}), 0
    local m = e:map('settings')
    local function count() ran = ran + 1 end
    for _ = 1, 65536 do assert(m:start_put('a', '', nil, count)) end
    t.fails('Full', 'queue of callbacks', m:start_get('a'))
    e:close()
    t.wait('all have been told', function() return ran == 65536 end)
end)

t.case('bad arguments of maps are refused by name', function()
    local e = group()
    local m = e:map('settings')
    t.raises('expected string name', e.map, e, 1)
    t.fails('IllegalParams', '1 to 128 bytes', e:map(''))
    t.raises('not a map', m.get, 'key')
    t.raises('expected string key', m.get, m, 1)
    for _, key in ipairs({'', 'a\0b', 'a\n', ('k'):rep(1025)}) do
        t.fails('IllegalParams', '1 to 1024 bytes', m:put(key, 1))
    end
    t.fails('IllegalParams', 'UTF-8', m:get('\xff'))
    t.raises('use delete', m.put, m, 'a')
    t.raises('expected table of options', m.put, m, 'a', 1, 5)
    t.raises('unknown option version', m.put, m, 'a', 1, {version = 1})
    t.raises('unknown option ephemeral', m.delete, m, 'a', {ephemeral = true})
    t.raises('if_version must be from 0', m.put, m, 'a', 1, {if_version = -1})
    t.raises('expected boolean ephemeral', m.put, m, 'a', 1, {ephemeral = 1})
    t.fails('TooLarge', '65537', m:put('a', ('x'):rep(65537)))
    t.raises('expected function after prefix', m.watch, m, 'a')
    t.fails('IllegalParams', 'a prefix', m:watch('\0', ignore))
    t.eq(m:list(), {})
    e:close()
    t.fails('SwimError', 'election is closed', m:get('a'))
    t.fails('SwimError', 'election is closed', m:watch('', ignore))
end)
