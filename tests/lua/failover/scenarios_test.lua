-- Each promise of docs/failover.md, on real instances and through the `swimring` program.
local fiber, fio, json = require('fiber'), require('fio'), require('json')
local Sets = require('support.replica_sets')
local nodes, t = require('support.nodes'), require('support.test')

local THREE, TWO = {'a', 'b', 'c'}, {'a', 'b'}
local INSERT = 'box.space[...]:insert({select(2, ...)}) return true'
local COUNT = 'return box.space[...]:count()'

local function boot(names, options)
    local sets = Sets.new(nodes.merge({
        sets = {set = names}, voters = {'a', 'b', names[3] or 'witness'}, timeout = 0.4,
    }, options))
    t.defer(function() sets:close() end)
    return sets:boot()
end

local function wait_master(sets, name, set)
    sets:wait(name .. ' is the master', function() return sets:writable(set or 'set') == name end)
end

local function expect(sets, arguments, part, code)
    local output, got = sets:command(arguments)
    t.contains(output, part)
    t.eq(got, code, 'the exit code of ' .. arguments)
end

local function wait_status(sets, part)
    sets:wait('the status says ' .. part, function()
        return sets:command('status'):find(part, 1, true)
    end)
end

t.case('the freshest instance wins, and between equals the priority', function()
    local sets = boot(THREE, {priority = {a = 1, b = 2}})
    local heals = {sets:drop('b', {'a', 'c'}, 'meta l4proto tcp')}
    for id = 1, 100 do sets:eval('a', INSERT, 'synchronous', id) end
    sets:stop('a')
    wait_master(sets, 'c')
    t.eq(sets:eval('c', COUNT, 'synchronous'), 100)

    heals[1]()
    sets:start('a')
    sets:wait_replicated('set', sets:wait_whole('set'))
    sets:stop('c')
    wait_master(sets, 'b')
    sets:eval('b', INSERT, 'synchronous', 101)
    t.eq(sets:eval('b', COUNT, 'synchronous'), 101)
end)

t.case('a master that wakes from a pause or a hang refuses the writes that waited', function()
    local sets = boot(TWO, {quorum = 1, node = {stall_limit = 1}})
    local connection, waiting = sets:connection('a'), {}
    sets:signal('a', 'SIGSTOP')
    wait_master(sets, 'b')
    for id = 1, 50 do
        waiting[id] = connection:eval(INSERT, {'asynchronous', id}, {is_async = true})
    end
    fiber.sleep(0.05)
    sets:signal('a', 'SIGCONT')
    for _, request in ipairs(waiting) do
        t.eq(select(2, request:wait_result(20)).code, box.error.READONLY)
    end

    t.eq(sets:wait_whole('set'), 'b')
    -- No fiber runs between the hang and the writes, so `read_only` is still off.
    local flag = sets.dir .. '/wake'
    local hung = sets:connection('b'):eval([[
        box.schema.space.create('late'):create_index('id')
        local kept = box.schema.space.create('kept', {is_local = true})
        kept:create_index('id')
        repeat until io.open(...)
        local function code(fn, ...)
            local ok, err = pcall(fn, ...)
            return ok or err.code
        end
        local late = box.space.late
        return box.cfg.read_only, code(late.insert, late, {1}),
            code(box.schema.space.create, 'ddl'), code(kept.insert, kept, {1})
    ]], {flag}, {is_async = true})
    sets:wait('a is the master', function() return sets:try('a', 'return not box.info.ro') end)
    io.open(flag, 'w'):close()
    t.eq(hung:wait_result(20), {false, box.error.READONLY, box.error.READONLY, true})
end)

t.case('a master whose writes have diverged stays read-only until it is rebuilt', function()
    local sets = boot(TWO, {quorum = 1})
    local heal = sets:isolate('a')
    sets:eval('a', INSERT, 'asynchronous', 1, 'lost')
    sets:wait('b is the master', function() return sets:try('b', 'return not box.info.ro') end)
    t.eq(sets:eval('a', 'return box.info.ro'), true)
    sets:eval('b', INSERT, 'asynchronous', 1, 'kept')
    heal()
    wait_status(sets, 'a has writes that the master lacks')
    expect(sets, 'switch a', 'a has diverged', 1)
    sets:wait('its log says what to do', function()
        return sets:log('a'):find('delete its snap')
    end)
    sets:eval('b', INSERT, 'asynchronous', 2)

    sets:rebuild('a')
    sets:wait_replicated('set', sets:wait_whole('set'))
    expect(sets, 'switch a', 'a is the master of set', 0)
    t.eq(json.encode(sets:eval('a', 'return box.space.asynchronous:select()')), '[[1,"kept"],[2]]')
end)

t.case_on_tarantool_3("an old master's waiting writes end as its successor has decided", function()
    local sets = boot(THREE, {})
    local connection = sets:connection('a')
    local function insert(id)
        return connection:eval(INSERT, {'synchronous', id}, {is_async = true})
    end
    sets:eval('a', 'box.cfg({replication_synchro_timeout = 1, replication_synchro_quorum = 4})')
    t.eq(select(2, insert(0):wait_result(20)).code, box.error.SYNC_QUORUM_TIMEOUT)
    sets:wait('the timeout is out of reach again', function()
        return sets:eval('a', 'return box.cfg.replication_synchro_timeout') > 1
    end)
    -- So that the next write is not late before the pause.
    sets:eval('a', 'box.cfg({replication_synchro_timeout = 3})')

    local replicated = insert(1)
    sets:wait('b has it', function()
        return sets:eval('b', 'return box.info.synchro.queue.len') > 0
    end)
    local heal = sets:isolate('a')
    local lost = insert(2)
    sets:eval('a', 'return true')
    sets:signal('a', 'SIGSTOP')
    sets:wait('another is the master', function() return sets:writable('set') end)
    fiber.sleep(2)
    sets:signal('a', 'SIGCONT')
    heal()
    t.eq({replicated:wait_result(20), (lost:wait_result(20))}, {{true}})
    sets:wait_replicated('set', sets:wait_whole('set'))
    t.eq(json.encode(sets:eval('a', 'return box.space.synchronous:select()')), '[[1]]')
end)

t.case('a master that restarts with a write waiting confirms it, and goes on', function()
    local sets = boot(TWO, {priority = {b = false}})
    sets:stop('b')
    local lsn = sets:eval('a', 'return box.info.lsn')
    sets:try('a', INSERT, {'synchronous', 1}, 0.01)
    sets:wait('it is logged', function() return sets:eval('a', 'return box.info.lsn') > lsn end)
    sets:stop('a')
    sets:start('a')
    sets:start('b')
    wait_master(sets, 'a')
    sets:eval('a', INSERT, 'synchronous', 2)
    sets:wait_replicated('set', 'a')
    t.eq(sets:eval('b', COUNT, 'synchronous'), 2)
end)

t.case('a power cut of one host loses no confirmed write', function()
    local sets = boot(THREE, {})
    local heal = sets:drop('c', {'a', 'b'}, 'meta l4proto tcp')
    local log = table.remove(fio.glob(sets.hosts.a.dir .. '/*.xlog'))
    local size = fio.stat(log).size
    for id = 1, 5 do sets:eval('a', INSERT, 'synchronous', id) end
    sets:stop('b')
    sets:power_off('a')
    assert(fio.truncate(log, size))
    -- So that what TCP still holds for `c` is lost too.
    sets:stop('c')
    heal()
    sets:start('a')
    sets:start('c')
    sets:wait('the status names the reboot', function()
        t.eq(sets:writable('set'), nil, 'the master')
        return sets:command('status'):find('after a reboot these do not count: a', 1, true)
    end)
    sets:start('b')
    wait_master(sets, 'b')
    t.eq(sets:eval('b', COUNT, 'synchronous'), 5)
end)

t.case('a replica counts again once it has caught up after a reboot', function()
    local sets = boot(TWO, {})
    local LOG_ID = [[
        local map = require('swimring.failover').election():map('swimring.failover')
        return map:get('set').log_ids.b
    ]]
    local before = sets:eval('a', LOG_ID)
    sets:eval('a', INSERT, 'synchronous', 1)
    sets:power_off('b')
    sets:start('b')
    sets:wait('the record has the new boot', function()
        return (sets:try('a', LOG_ID) or before) ~= before
    end)
    sets:stop('a')
    wait_master(sets, 'b')
    t.eq(sets:eval('b', COUNT, 'synchronous'), 1)
end)

t.case_on_tarantool_3("a master that missed its successor's term begins a later one", function()
    local sets = boot(TWO, {quorum = 1})
    local TERM = 'return box.info.synchro.queue.term'
    sets:drop('a', {'b'}, 'tcp sport 3301')
    expect(sets, 'switch b', 'b is the master of set', 0)
    local missed = sets:eval('b', TERM)
    assert(sets:eval('a', TERM) < missed, 'a has heard of the term')
    sets:stop('b')
    wait_master(sets, 'a')
    assert(sets:eval('a', TERM) > missed, 'a goes on in an old term')
    sets:eval('a', INSERT, 'asynchronous', 1)
end)

t.case_on_tarantool_3("a reload decides none of an old master's waiting writes", function()
    local sets = boot(THREE, {})
    local heal = sets:drop('a', {'b', 'c'})
    local write = sets:connection('a'):eval(INSERT, {'synchronous', 1}, {is_async = true})
    sets:wait('another is the master', function() return (sets:writable('set') or 'a') ~= 'a' end)
    sets:eval('a', [[
        require('config'):reload()
        box.cfg({replication_synchro_timeout = 0.5})
        box.cfg({replication_synchro_quorum = 1})
    ]])
    t.eq(select(2, write:wait_result(0.3)).type, 'TimedOut')
    heal()
    t.eq(write:wait_result(20), {true})
    sets:wait('the options apply', function()
        return sets:eval('a', [[
            return box.cfg.replication_synchro_quorum == 1 and
                box.cfg.replication_synchro_timeout == 0.5
        ]])
    end)
end)

t.case('after SIGTERM, a replica that lacks rows is not promoted', function()
    local sets = boot(TWO, {quorum = 1})
    local heal = sets:drop('b', {'a'}, 'meta l4proto tcp')
    sets:eval('a', INSERT, 'asynchronous', 1)
    sets:stop('a', 'SIGTERM')
    wait_status(sets, 'has every write that may have been confirmed')
    heal()
    sets:start('a')
    sets:wait_replicated('set', sets:wait_whole('set'))
    t.eq(sets:eval('b', COUNT, 'asynchronous'), 1)
end)

t.case_on_tarantool_3('the last voter can join a founder that has restarted', function()
    local sets = Sets.new({sets = {set = THREE}, voters = THREE, timeout = 0.4})
    t.defer(function() sets:close() end)
    sets:start('a')
    sets:start('b')
    sets:wait('b has joined', function() return sets:try('b', 'return box.info.id') == 2 end)
    sets:stop('a')
    sets:start('a')
    sets:eval('a', 'box.ctl.wait_rw(20)')
    sets:start('c')
    t.eq(sets:wait_whole('set'), 'a')
    t.eq(sets:eval('a', "return box.space._schema:get('swimring.failover.founder')"), false)
end)

t.case('where a confirmed write may be lost, only force promotes', function()
    local sets = boot(TWO, {quorum = 1})
    sets:eval('a', "box.schema.space.create('synchronous', {is_sync = true})")
    sets:wait_replicated('set', 'a')
    sets:stop('a')
    wait_status(sets, '2 instances must answer to show that no confirmed write is lost')
    expect(sets, 'status set', 'there is no master in 1 replica set', 1)
    expect(sets, 'switch b', 'these do not: a', 1)
    t.eq(sets:writable('set'), nil)
    expect(sets, 'switch B --force', 'b is the master of set', 0)
    sets:eval('b', INSERT, 'asynchronous', 1)
end)

t.case('a switch and SIGTERM lose no write, and a pause keeps the master', function()
    local sets = boot(THREE, {quorum = 1, priority = {a = 1, c = false}})
    local written, last_id, is_over = 0, 0, false
    local writers = fiber.channel(8)
    for i = 1, 8 do
        fiber.create(function()
            while not is_over do
                last_id = last_id + 1
                local is_written = sets:try(TWO[i % 2 + 1], INSERT, {'asynchronous', last_id}, 20)
                if is_written then written = written + 1 else fiber.sleep(0.005) end
            end
            writers:put(true)
        end)
    end
    t.defer(function() is_over = true end)
    expect(sets, 'switch c', 'c has priority false', 1)
    expect(sets, 'switch d', 'no replica set has an instance named d', 1)
    expect(sets, 'switch b', 'b is the master of set', 0)
    expect(sets, 'switch b', 'b is the master of set', 0)
    t.eq(sets:stop('b', 'SIGTERM'), 0)
    t.contains(sets:log('b'), 'b is no longer the master: it was told to stop')
    wait_master(sets, 'a')
    is_over = true
    for _ = 1, 8 do writers:get() end
    assert(written > 0 and sets:eval('a', COUNT, 'asynchronous') >= written, 'writes were lost')

    sets:start('b')
    sets:wait_whole('set')
    expect(sets, 'pause other', 'no replica set is named other; the sets are: set', 1)
    expect(sets, 'pause', 'set: failover is paused', 0)
    sets:stop('a', 'SIGTERM')
    wait_status(sets, 'failover is paused, and a does not answer')
    sets:start('a')
    wait_master(sets, 'a')
    t.eq(json.decode((sets:command('status --json')))[1].is_paused, true)
    sets:wait_replicated('set', 'a')
    sets:stop('a', 'SIGTERM')
    expect(sets, 'resume set', 'set: failover is on', 0)
    wait_master(sets, 'b')
end)

t.case("the leader's crash leaves another set writable, and all see the new master", function()
    local sets = boot(TWO, {sets = {set = TWO, other = {'x', 'y'}}})
    sets:eval('y', [[
        rawset(_G, 'seen', {})
        require('swimring.failover').watch(function(set, master)
            if master then table.insert(seen, ('%s %s %s'):format(set, master.name, master.uri)) end
        end)
    ]])
    sets:eval('x', [[
        require('fiber').create(function() box.ctl.wait_ro() rawset(_G, 'was_ro', true) end)
    ]])
    sets:eval('a', [[
        local election = require('swimring.failover').election()
        assert(election:transfer(require('swimring').uuid_of('a')))
    ]])
    sets:eval('a', INSERT, 'synchronous', 1)
    sets:stop('a')
    wait_master(sets, 'b')
    t.eq(sets:eval('b', COUNT, 'synchronous'), 1)
    sets:wait('y hears of b', function() return sets:eval('y', 'return #seen') == 3 end)
    t.eq(sets:eval('y', 'return seen[3]'), 'set b ' .. sets.hosts.b.uri)
    t.eq(sets:eval('y', "return require('swimring.failover').masters().other.term"), 1)
    t.eq(sets:eval('x', "return rawget(_G, 'was_ro')"), false)
    sets:eval('x', INSERT, 'synchronous', 1)
end)

t.case('a replica that switched replication off is not promoted', function()
    local sets = boot(THREE, {priority = {b = 1}})
    sets:eval('b', 'box.cfg({replication = {}})')
    wait_status(sets, 'b has replication switched off')
    sets:stop('a')
    wait_master(sets, 'c')
end)

t.run({at_once = 4})
