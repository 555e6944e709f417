-- One member of the soak, in a process of its own: its node, and the work that it does.
local fiber, fio = require('fiber'), require('fio')
local Data = require('soak.data')

local member = {}
local done = {calls = 0, routed = 0, locks = 0, tickets = 0, publishes = 0, checkpoints = 0,
              writes = 0, readers = 0, failed = 0}
local faults = {}
local s, election, ring, router, shared

local TIMEOUT = 5

-- Mostly one datagram, and now and then as much as a call holds.
local function some_data()
    local size = math.random(50) == 1 and math.random(60000) or math.random(200)
    return string.char(math.random(65, 90)):rep(size)
end

local function call()
    local all = {}
    for uuid in s:pairs() do table.insert(all, uuid) end
    -- Dead and stock members are among them, and some calls are given no time.
    local data, timeout = some_data(), math.random(20) == 1 and 0.0001 or TIMEOUT
    local reply = s:call(all[math.random(#all)], data, timeout)
    assert(reply == nil or reply == data, 'a call got the wrong reply')
    return reply
end

local function call_owner()
    local key = 'key ' .. math.random(1e9)
    local reply = router:call(key, some_data(), TIMEOUT)
    assert(reply == nil or reply == key, 'a routed call got the wrong reply')
    return reply
end

local last_fence, last_ticket = -1, -1

local function lock()
    local fence = ring:lock(TIMEOUT)
    if not fence then return nil end
    assert(fence > last_fence, 'a fencing number did not rise')
    last_fence = fence
    ring:set_cargo(fence, some_data())
    ring:unlock(fence)
    return true
end

local function take_ticket()
    local ticket = ring:ticket(1, TIMEOUT)
    if not ticket then return nil end
    assert(ticket > last_ticket, 'a ticket did not rise')
    last_ticket = ticket
    return true
end

-- Runs `job` about that often, and counts its results under `name`.
local function repeatedly(per_second, job, name)
    fiber.create(function()
        while s do
            local ok, result = pcall(job)
            if not ok and s then return table.insert(faults, tostring(result)) end
            local outcome = result and name or 'failed'
            if name then done[outcome] = done[outcome] + 1 end
            fiber.sleep(2 * math.random() / per_second)
        end
    end)
end

local function start_work(options)
    assert(s:on_call(function(_, data)
        if math.random(50) == 1 then error('refused') end
        return data
    end))
    election = assert(s:election({voters = options.voters, state_dir = fio.cwd()}))
    ring, router = assert(election:ring('soak')), assert(s:router())
    router:on_call(function(key) return key end)
    repeatedly(20, call, 'calls')
    repeatedly(5, call_owner, 'routed')
    repeatedly(5, lock, 'locks')
    repeatedly(2, take_ticket, 'tickets')
    shared = Data.new(election, options.uuid, function(fault)
        if s then table.insert(faults, tostring(fault)) end
    end)
    repeatedly(2, function() return shared:publish() end, 'publishes')
    repeatedly(0.25, function() return shared:checkpoint() end, 'checkpoints')
    repeatedly(2, function() return shared:write() end, 'writes')
    repeatedly(0.5, function() return shared:visit() end, 'readers')
end

function member.start(module, options)
    math.randomseed(tonumber(fiber.time64() % 2 ^ 31))
    s = assert(require(module).new({uri = options.uri, uuid = options.uuid,
                                    heartbeat_rate = 0.2, ack_timeout = 1}))
    assert(s:set_codec({algo = 'aes256', mode = 'cbc', key = ('k'):rep(32)}))
    s:on_member_event(function(other) other:payload() end)
    repeatedly(0.2, function() assert(s:set_payload({text = some_data():sub(1, 1000)})) end)
    -- Stock has no seeds, and a single ping may meet a member that is paused.
    repeatedly(1, function()
        if s:size() == 1 then assert(s:probe_member(options.seed)) end
    end)
    if module == 'swimring' then start_work(options) end
end

-- Publishes and writes so many times, one after another, as the soak does.
function member.fill(count)
    for _ = 1, count do
        shared:publish()
        shared:write()
    end
end

function member.resume_reading() shared:resume() end

function member.has_caught_up() return shared:has_caught_up() end

function member.resign() return election:is_leader() and election:resign() end

function member.quit()
    local leaving = s
    s = nil
    leaving:quit()
    -- Stock says goodbye only from its event loop.
    fiber.sleep(0.05)
end

function member.count_alive(uuids)
    local count = 0
    for _, uuid in ipairs(uuids) do
        local other = s:member_by_uuid(uuid)
        if other and other:status() == 'alive' then count = count + 1 end
    end
    return count
end

-- What has been done so far. Raises if anything went wrong.
function member.progress()
    assert(#faults == 0, faults[1])
    for name, count in pairs(shared and shared.read or {}) do done[name] = count end
    return done
end

return member
