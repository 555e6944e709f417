-- Three voters in processes of their own. Each notes every moment at which it finds that it leads,
-- and each case ends by checking that no two did at once.
local fio = require('fio')
local Process, firewall = require('support.process'), require('support.firewall')
local nodes, t = require('support.nodes'), require('support.test')

-- Long enough that a loaded machine does not lose a lease by itself.
local LEASE = 2

-- Runs in the child.
local function run_voter(node_options, options, path)
    local clock, fiber = require('clock'), require('fiber')
    local s = assert(require('swimring').new(node_options))
    local e = assert(s:election(options))
    local file = assert(io.open(path, 'a'))
    file:setvbuf('line')
    local voter = {s = s, e = e}
    function voter.sample()
        local before = clock.monotonic()
        if not e:is_leader() then return false end
        local status = e:status()
        if status.is_leader then
            file:write(status.term, ' ', before, ' ', clock.monotonic(), '\n')
        end
        return true
    end
    e:on_change(function(leader)
        if not leader then voter.lost_at = voter.lost_at or clock.monotonic() end
    end)
    fiber.create(function()
        while true do
            voter.sample()
            fiber.sleep(0.005)
        end
    end)
    package.loaded.voter = voter
end

local Cluster = {}
Cluster.__index = Cluster
local last_network = 0

function Cluster:start(i)
    local node = {uuid = self.uuids[i], uri = self.uris[i], seeds = self.uris, stall_limit = 3}
    local options = {voters = self.uuids, state_dir = self.dir .. '/' .. i, lease = LEASE}
    self[i] = Process.start()
    self[i]:call(run_voter, node, nodes.merge(options, self.options), self.dir .. '/history' .. i)
end

function Cluster:kill(i)
    self[i]:signal('SIGKILL')
    self[i].handle:wait()
end

-- The terms so far, each with its leader and the bounds of what that leader saw.
function Cluster:terms()
    local by_number, terms = {}, {}
    for i = 1, 3 do
        local file = assert(io.open(self.dir .. '/history' .. i))
        for number, before, after in file:read('*a'):gmatch('(%d+) (%S+) (%S+)\n') do
            local term = by_number[number]
            if not term then
                term = {number = tonumber(number), leader = i, began_by = tonumber(after)}
                by_number[number], terms[#terms + 1] = term, term
            end
            t.eq(term.leader, i, 'the leader of term ' .. number)
            term.lasted_to = tonumber(before)
        end
        file:close()
    end
    table.sort(terms, function(a, b) return a.number < b.number end)
    for i = 2, #terms do
        assert(terms[i - 1].lasted_to < terms[i].began_by, 'two led at once')
    end
    return terms
end

-- Waits for a term after `old`, or for the first.
function Cluster:next_term(old)
    return t.wait('a new leader', function()
        t.sleep(0.1)
        local last = table.remove(self:terms())
        return last and last.number > (old and old.number or 0) and last
    end)
end

function Cluster:follows(i, term)
    local function known() return (select(2, package.loaded.voter.e:leader())) or 0 end
    t.wait('the leader is known', function() return self[i]:call(known) >= term.number end)
end

function Cluster:cut(i, j) return firewall.cut(self.ips[i], self.ips[j]) end

-- Runs `story(cluster, first_term)`. Voter 1 is the best.
local function case(name, options, story)
    last_network = last_network + 1
    local network = last_network
    t.case(name, function()
        local c = setmetatable({dir = fio.tempdir(), uuids = {}, ips = {}, uris = {}}, Cluster)
        c.options = nodes.merge({preempt_after = false}, options)
        t.defer(function() fio.rmtree(c.dir) end)
        for i = 1, 3 do
            c.uuids[i], c.ips[i] = nodes.uuid(), ('127.1.%d.%d'):format(network, i)
            c.uris[i] = c.ips[i] .. ':3301'
        end
        for i = 1, 3 do c:start(i) end
        local term = c:next_term()
        for i = 1, 3 do
            c:follows(i, term)
            local record = ('%s/%d/default.election'):format(c.dir, i)
            t.wait('it has a record', function() return fio.path.exists(record) end)
        end
        story(c, c:next_term())
        c:terms()
    end)
end

for _, algorithm in ipairs({'bully', 'ring'}) do
    case('kill -9 of two leaders, ' .. algorithm, {algorithm = algorithm}, function(c, term)
        for _ = 1, 2 do
            c:kill(term.leader)
            c:start(term.leader)
            term = c:next_term(term)
        end
    end)
end

case('a leader that is stopped past its lease wakes up as a follower', {}, function(c, old)
    c[old.leader]:signal('SIGSTOP')
    local new = c:next_term(old)
    c[old.leader]:signal('SIGCONT')
    c:follows(old.leader, new)
end)

case('a cut-off leader reports the loss before its successor starts', {}, function(c, old)
    c[old.leader]:call(function() package.loaded.voter.lost_at = nil end)
    local ip = c.ips[old.leader]
    local heal = firewall.drop('ip saddr ' .. ip, 'ip daddr ' .. ip)
    local new = c:next_term(old)
    assert(c[old.leader]:call(function() return package.loaded.voter.lost_at end) < new.began_by)
    heal()
    c:follows(old.leader, new)
    t.eq(c:next_term().number, new.number, 'the term after the heal')
end)

case('a cut link between the leader and one voter changes nothing', {}, function(c, term)
    local other = term.leader % 3 + 1
    c:cut(term.leader, other)
    t.sleep(LEASE * 3)
    c:follows(other, term)
    t.eq(c:next_term().number, term.number, 'the term')
end)

case('a hung host loses the lead, and knows it without yielding', {}, function(c, old)
    local samples = c[old.leader]:call(function()
        local count = 0
        while package.loaded.voter.sample() do
            count = count + 1
            os.execute('sleep 0.05')
        end
        os.execute('sleep 3')
        return count
    end)
    assert(samples > 0)
    c:follows(old.leader, c:next_term(old))
end)

case('terms go on rising after a full restart, and after a lost disk', {}, function(c, term)
    for i = 1, 3 do c:kill(i) end
    fio.rmtree(c.dir .. '/' .. term.leader)
    for i = 1, 3 do c:start(i) end
    c:next_term(term)
end)

case('a flapping best voter causes one change', {preempt_after = 6}, function(c, term)
    if term.leader ~= 1 then term = c:next_term(term) end
    local before = #c:terms()
    c:kill(1)
    term = c:next_term(term)
    for _ = 1, 4 do
        c:start(1)
        c:follows(1, term)
        t.sleep(1.5)
        c:kill(1)
    end
    t.eq(#c:terms(), before + 1, 'the number of terms')
    c:start(1)
    t.eq(c:next_term(term).leader, 1)
end)

t.run({at_once = 9})
