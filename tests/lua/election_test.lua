-- The election API, with all members in this process.
local fiber, fio = require('fiber'), require('fio')
local Process = require('support.process')
local nodes, t = require('support.nodes'), require('support.test')
local swimring = require('swimring')

local function tempdir()
    local dir = fio.tempdir()
    t.defer(function() fio.rmtree(dir) end)
    return dir
end

local function join(s, voters, options)
    return assert(s:election(nodes.merge({voters = voters, state_dir = tempdir()}, options)))
end

-- `count` members that know each other, and the UUIDs of the first three.
local function members(count)
    local all, voters = {}, {}
    for i = 1, count do
        all[i] = nodes.lively({seeds = all[1] and all[1].cfg.uri})
        voters[i] = i <= 3 and all[i].cfg.uuid or nil
    end
    return all, voters
end

local function elections(all, voters, options)
    local list = {}
    for i, s in ipairs(all) do list[i] = join(s, voters, options) end
    return list
end

local function leader_of(list)
    return t.wait('one leads', function()
        for i, e in pairs(list) do
            if e:is_leader() then return i end
        end
    end)
end

local function follows(e, s)
    t.wait('the leader is known', function()
        return e:leader() and tostring(e:leader():uuid()) == s.cfg.uuid
    end)
    return select(2, e:leader())
end

for _, algorithm in ipairs({'bully', ' Ring '}) do
    t.case('resigning hands over, and a follower hears of it, with ' .. algorithm, function()
        local all, voters = members(4)
        local follower = assert(table.remove(all):election({voters = voters}))
        local heard
        follower:on_change(function(leader, term) heard = leader and {leader:uri(), term} end)
        local list = elections(all, voters, {algorithm = algorithm, preempt_after = false})
        local old = leader_of(list)
        local old_term = follows(follower, all[old])
        t.fails('NotLeader', 'not the leader', follower:resign())
        t.eq(list[old]:resign(), true)
        t.eq(list[old]:is_leader(), false)
        local new = leader_of(list)
        local term = follows(follower, all[new])
        assert(new ~= old and term > old_term)
        t.wait('the trigger runs', function() return heard and heard[2] == term end)
        t.eq(heard[1], all[new].cfg.uri)
    end)
end

t.case('named elections are independent, and the best rank ends up leading each', function()
    local all, voters = members(3)
    local best = {}
    for i, s in ipairs(all) do
        for name = 1, 3 do
            local rank = name == i and 0 or 1
            local e = join(s, voters, {name = 'shard-' .. name, rank = rank, preempt_after = 0.5})
            if rank == 0 then best[name] = e end
        end
    end
    for _, e in ipairs(best) do leader_of({e}) end
    t.eq(all[1]:stats().election_voters['shard-2'], 3)
end)

t.case('quit hands over without waiting for the lease', function()
    local all, voters = members(3)
    local list = elections(all, voters, {lease = 10})
    local old = leader_of(list)
    for _, e in ipairs(list) do follows(e, all[old]) end
    all[old]:quit()
    t.eq(list[old]:is_leader(), false)
    local other = list[old % 3 + 1]
    t.wait('it is released', function() return select(2, other:leader()) ~= 1 end)
    assert(other:wait_leader(5))
end)

t.case('wait_leader says which voters are missing', function()
    local all, voters = members(3)
    local e = join(all[1], voters)
    join(all[2], voters)
    local reason = 'the first term needs every voter, and these do not answer: ' .. voters[3]
    t.wait('it knows', function() return e:status().reason == reason end)
    t.fails('TimedOut', reason, e:wait_leader(0.01))
    t.eq(e:leader(), nil)
    join(all[3], voters)
    local leader, term = e:wait_leader(20)
    assert(leader:uri() and term >= 1)
end)

t.case('close ends a wait, and frees the name and the record', function()
    local all, voters = members(3)
    local options = {voters = voters, state_dir = tempdir()}
    local e = assert(all[1]:election(options))
    t.fails('IllegalParams', 'named "default" already', all[1]:election(options))
    fiber.new(e.close, e)
    t.fails('SwimError', 'the election is closed', e:wait_leader())
    t.fails('SwimError', 'the election is closed', e:resign())
    e:close()
    assert(all[1]:election(options))
end)

t.case('any member may change the voters, and the saved list overrides the option', function()
    local all, voters = members(4)
    local dir = tempdir()
    local list = elections({unpack(all, 1, 3)}, voters)
    local spare = join(all[4], voters, {state_dir = dir})
    local absent = nodes.uuid()
    t.eq(spare:add_voter(all[4].cfg.uuid), true)
    t.eq(spare:remove_voter(voters[1]), true)
    t.fails('TimedOut', absent .. ' must be running', list[2]:add_voter(absent, 3))
    all[1]:delete()
    spare:close()
    spare = join(all[4], voters, {state_dir = dir})
    assert(spare:wait_leader(20))
    t.wait('the list is the new one', function()
        local now = spare:status().voters
        return #now == 3 and tostring(now[3]) == all[4].cfg.uuid
    end)
end)

t.case('without voters one member leads, and no disk is needed', function()
    local all, list = members(3), {}
    for i, s in ipairs(all) do
        list[i] = assert(s:election({voters = 'none', preempt_after = 0.5}))
    end
    for _, e in ipairs(list) do follows(e, all[1]) end
    t.fails('IllegalParams', 'no voters to change', list[1]:add_voter(nodes.uuid()))
    all[1]:delete()
    follows(list[3], all[2])
end)

t.case('a member that is given no list learns it', function()
    local all = members(2)
    assert(all[1]:election({voters = {all[1].cfg.uuid}, state_dir = tempdir()}))
    t.fails('IllegalParams', 'never votes', all[2]:election({voters = 'learn', state_dir = '.'}))
    local e = assert(all[2]:election({voters = ' Learn '}))
    follows(e, all[1])
    t.eq(#e:status().voters, 1)
end)

t.case('bad options are refused with the fix', function()
    local s = nodes.quiet()
    local own, dir = {s.cfg.uuid}, tempdir()
    local function refused(part, options) t.fails('IllegalParams', part, s:election(options)) end
    refused("write voters = {uuid1, uuid2, uuid3}, or voters = 'none'")
    refused("add state_dir = '", {voters = own})
    refused('twice', {voters = {own[1], own[1]:upper()}, state_dir = dir})
    refused('invalid election name', {voters = own, state_dir = dir, name = '../up'})
    refused('lease must be from 50ms', {voters = 'none', lease = 0})
    refused("must be 'bully' or 'ring'", {voters = 'none', algorithm = 'raft'})
    refused("cannot serve voters = 'none'", {voters = 'none', algorithm = 'ring'})
    t.raises('unknown option voter', s.election, s, {voter = own})
    t.raises('rank must be from 0', s.election, s, {voters = 'none', rank = -1})
    t.raises("a list of UUIDs, or 'none'", s.election, s, {voters = own[1]})
    t.eq(fio.listdir(dir), {})
    assert(s:election({voters = 'none'}))
    t.fails('IllegalParams', 'close its elections', s:cfg({uuid = nodes.uuid()}))
end)

t.case('a locked, foreign, damaged or unwritable record is an error', function()
    local s, other, dir = nodes.quiet(), nodes.quiet(), tempdir()
    local options, path = {voters = {s.cfg.uuid}, state_dir = dir}, dir .. '/default.election'
    local e = assert(s:election(options))
    assert(e:wait_leader(20))
    t.fails('IllegalParams', 'only voter cannot resign', e:resign())
    t.fails('BadRecord', 'is locked by a running member', other:election(options))
    e:close()
    t.fails('BadRecord', 'belongs to member ' .. s.cfg.uuid, other:election(options))
    assert(fio.truncate(path, 0))
    t.fails('BadRecord', 'is damaged', s:election(options))
    options.state_dir = path .. '/below'
    t.fails('SystemError', 'write to state_dir', s:election(options))
end)

t.case('a voter that cannot save says so, and leads once it can', function()
    local s, dir = nodes.quiet(), tempdir()
    local options = {voters = {s.cfg.uuid}, state_dir = dir}
    local e = assert(s:election(options))
    assert(e:wait_leader(20))
    s:delete()
    s = nodes.quiet({uuid = s.cfg.uuid})
    e = assert(s:election(options))
    local record = dir .. '/default.election'
    assert(fio.rename(record, record .. '.away'))
    t.wait('it says so', function() return (e:status().reason or ''):find('cannot save') end)
    assert(fio.rename(record .. '.away', record))
    assert(select(2, e:wait_leader(20)) > 1)
end)

t.case('recovery lets the last voter lead, in a higher term', function()
    local all, voters = members(3)
    local options = {voters = voters, state_dir = tempdir()}
    local e = assert(all[1]:election(options))
    elections({all[2], all[3]}, voters)
    local _, term = assert(e:wait_leader(20))
    local record = options.state_dir .. '/default.election'
    t.wait('it has a record', function() return fio.path.exists(record) end)
    local function recover(list, dir)
        return swimring.recover_election({state_dir = dir or options.state_dir, voters = list})
    end
    t.fails('BadRecord', 'is locked', recover({voters[1]}))
    for i = 2, 3 do all[i]:delete() end
    e:close()
    t.fails('IllegalParams', 'must include ' .. voters[1], recover({voters[2]}))
    t.fails('BadRecord', 'no record to recover', recover({voters[1]}, tempdir()))
    t.eq(recover({voters[1]}), true)
    e = assert(all[1]:election(options))
    leader_of({e})
    assert(e:status().term > term)
end)

t.case('an election runs under plain LuaJIT', function()
    local process = Process.run(([[
        local swimring, id = require('swimring'), '%s'
        local s = assert(swimring.new({uuid = id, uri = 0}))
        local e = assert(s:election({voters = {id}, state_dir = 'state'}))
        local heard
        e:on_change(function(leader, term) heard = tostring(leader:uuid()) == id and term end)
        assert(e:wait_leader(20))
        while not heard do swimring.poll(1) end
        print(heard, #e:status().voters)
    ]]):format(nodes.uuid()), 'luajit')
    t.eq(process.output, '1\t1\n')
end)

t.case('a leader that goes into the background leads again, in a new term', function()
    local dir = tempdir()
    Process.run(([[
        local id, dir = '%s', '%s'
        s = assert(require('swimring').new({uuid = id, uri = '%s'}))
        local e = assert(s:election({voters = {id}, state_dir = dir}))
        assert(e:wait_leader(20))
        box.cfg({background = true, log = 'box.log', pid_file = 'pid'})
        local _, term
        for _ = 1, 400 do
            _, term = e:leader()
            if term then break end
            require('fiber').sleep(0.05)
        end
        require('fio').mkdir(dir .. '/term-' .. tostring(term))
        os.exit(0)
    ]]):format(nodes.uuid(), dir, nodes.uri()))
    local found = t.wait('the child reports', function() return fio.glob(dir .. '/term-*')[1] end)
    t.eq(fio.basename(found), 'term-2')
end)

t.run({at_once = 4})
