-- Five worker processes, and the faults that a history test puts them through. Worker `i` binds
-- 127.0.0.i, and the first three are the voters.
local clock, fiber, fio = require('clock'), require('fiber'), require('fio')
local firewall, Process = require('support.firewall'), require('support.process')
local t = require('support.test')

local SIZE, VOTERS = 5, 3

---@class FaultOptions
---@field dir string for the files that slow the disks
---@field lease number a pause or a partition lasts from half of it to three times it
---@field start_work fun(process: table, i: integer)
---@field await_progress fun() returns once every worker is served
---@field on_kill? fun(from: number, to: number) a worker died between these monotonic times
---@field on_loss? fun(from: number, to: number) packets were lost or late between them
---@field target? fun(round: integer): integer? the worker that the next fault should hit

---@class Faults
---@field workers table[] the present process of each
---@field effects table<string, integer> for each kind of fault, how many processes, packets or
---syncs it has hit
local Faults = {SIZE = SIZE}
Faults.__index = Faults

---@param options FaultOptions
---@return Faults
function Faults.new(options)
    local build = 'cc -shared -fPIC -o %s/slow.so tests/lua/support/slow_disk.c'
    assert(os.execute(build:format(options.dir)) == 0)
    return setmetatable({options = options, workers = {}, effects = {}}, Faults)
end

function Faults:start(i)
    local host = 'env LD_PRELOAD=%s/slow.so SLOW_DISK=%s/slow-%d SLOW_SYNCS=%s/slow-syncs %s'
    local dir = self.options.dir
    self.workers[i] = Process.start(host:format(dir, dir, i, dir, t.TARANTOOL))
    self.options.start_work(self.workers[i], i)
end

function Faults:kill(i)
    local from, worker = clock.monotonic(), self.workers[i]
    worker:signal('SIGKILL')
    assert(worker:wait() == 'SIGKILL', 'a worker had ended by itself: ' .. worker:log())
    if self.options.on_kill then self.options.on_kill(from, clock.monotonic()) end
end

function Faults:start_all()
    for i = 1, SIZE do self:start(i) end
end

function Faults:kill_all()
    for i = 1, SIZE do self:kill(i) end
end

-- Lets a fault last, and returns what `measure` says just before it is undone.
local function endure(self, measure, undo)
    local from = clock.monotonic()
    fiber.sleep(self.options.lease * (0.5 + math.random() * 2.5))
    local effects = measure()
    undo()
    if self.options.on_loss then self.options.on_loss(from - 0.1, clock.monotonic()) end
    return effects
end

local function hosts(...)
    local list = {...}
    for i in ipairs(list) do list[i] = '127.0.0.' .. list[i] end
    return '{' .. table.concat(list, ', ') .. '}'
end

local function restart(self, order)
    self:kill(order[1])
    self:start(order[1])
    return 1
end

local function pause(self, order)
    local worker = self.workers[order[1]]
    local function count_stopped()
        local file = assert(io.open(('/proc/%d/status'):format(worker.pid)))
        local state = file:read('*a'):match('State:%s*(%a)')
        file:close()
        return state == 'T' and 1 or 0
    end
    worker:signal('SIGSTOP')
    return endure(self, count_stopped, function() worker:signal('SIGCONT') end)
end

local function partition(self, order)
    local undo = firewall.cut(hosts(order[1], order[2]), hosts(unpack(order, 3)))
    return endure(self, firewall.count_dropped, undo)
end

local function cut_link(self, order)
    return endure(self, firewall.count_dropped, firewall.cut(hosts(order[1]), hosts(order[2])))
end

local function partition_one_way(self, order)
    local from, to = hosts(order[1]), hosts(unpack(order, 2))
    if math.random(2) == 1 then from, to = to, from end
    return endure(self, firewall.count_dropped, firewall.cut_one_way(from, to))
end

local function slow_disks(self, order)
    local dir = self.options.dir
    local function set_sync_time(i, millis)
        local file = assert(io.open(dir .. '/slow-' .. i, 'w'))
        file:write(millis)
        file:close()
    end
    fio.unlink(dir .. '/slow-syncs')
    for i = 1, VOTERS do set_sync_time(i, math.random(250)) end
    restart(self, order)
    self.options.await_progress()
    for i = 1, VOTERS do set_sync_time(i, 0) end
    return (fio.stat(dir .. '/slow-syncs') or {size = 0}).size
end

local function restart_all(self)
    self:kill_all()
    self:start_all()
    return SIZE
end

-- Each takes the workers in the order in which to pick victims, and returns its effects.
local KINDS = {
    {'restart', restart}, {'pause', pause}, {'partition', partition}, {'cut link', cut_link},
    {'one-way partition', partition_one_way}, {'slow disks', slow_disks},
    {'full restart', restart_all},
}

local function shuffle_workers(first)
    local order = {}
    for i = 1, SIZE do
        if i ~= first then table.insert(order, math.random(#order + 1), i) end
    end
    if first then table.insert(order, 1, first) end
    return order
end

---Injects each kind of fault in turn, and awaits progress after each. It does so once, and then
---again until the time is up.
---@param seconds number
---@return integer rounds
---@return integer faults
function Faults:run(seconds)
    local finish, rounds, target = clock.monotonic() + seconds, 0, self.options.target
    repeat
        rounds = rounds + 1
        for _, kind in ipairs(KINDS) do
            local name, inject = unpack(kind)
            local effects = inject(self, shuffle_workers(target and target(rounds)))
            self.effects[name] = (self.effects[name] or 0) + effects
            local ok, err = pcall(self.options.await_progress)
            assert(ok, ('after the %s of round %d: %s'):format(name, rounds, err))
        end
    until clock.monotonic() > finish
    return rounds, rounds * #KINDS
end

return Faults
