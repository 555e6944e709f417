-- How fast a cluster learns things, and what that costs. All members are in this process.
-- Arguments: the module, the count of members, the bytes of a payload, the heartbeat in seconds.
-- With BOOTSTRAP_ONLY set, it ends after the bootstrap.
local clock, fiber, uuid = require('clock'), require('fiber'), require('uuid')
local firewall = require('support.firewall')

local module = require(arg[1])
local SIZE, PAYLOAD, BEAT = tonumber(arg[2]), tonumber(arg[3]), tonumber(arg[4])
local PATIENCE = 100

---@type swimring.Instance[]
local cluster = {}
local started = 0

---@param name string
---@param value number
local function show(name, value)
    local text = value >= 1000 and ('%.0f'):format(value) or ('%.3g'):format(value)
    print(name, value == math.huge and 'never' or text)
end

---@param beats number
local function rest(beats) fiber.sleep(beats * BEAT) end

---Only this benchmark uses its network namespace, so the count is exact.
---@return number
local function ip_bytes_sent()
    local counters = assert(io.open('/proc/net/netstat')):read('*a')
    local names, values = counters:match('IpExt:(.-)IpExt:(.*)')
    local next_value = values:gmatch('%d+')
    for name in names:gmatch('%w+') do
        local value = next_value()
        if name == 'OutOctets' then return tonumber(value) end
    end
end

---@param word string
---@return string
local function payload(word) return word .. (' '):rep(PAYLOAD - #word) end

---@param node swimring.Instance
---@param other swimring.Instance
local function tell_of(node, other)
    assert(node:add_member({uuid = other.cfg.uuid, uri = other.cfg.uri}))
end

local function add_node()
    started = started + 1
    local node = assert(module.new({uuid = uuid.str(), uri = '127.0.0.1:' .. 10000 + started,
                                    heartbeat_rate = BEAT, ack_timeout = BEAT / 2}))
    assert(node:set_payload_raw(payload('new')))
    cluster[#cluster + 1] = node
    if #cluster > 1 then tell_of(node, cluster[1]) end
end

---Runs `act`, and counts the beats until the test that it returns has held on every node.
---@param act fun(): fun(node: swimring.Instance): boolean
---@return number beats infinite after `PATIENCE`
local function beats_for(act)
    local start = clock.monotonic()
    local has_learned = act()
    for _, node in ipairs(cluster) do
        while not has_learned(node) do
            if clock.monotonic() > start + PATIENCE * BEAT then return math.huge end
            rest(0.01)
        end
    end
    return (clock.monotonic() - start) / BEAT
end

---@param trial fun(): number
---@return number
local function median(trial)
    local results = {}
    for i = 1, 5 do
        -- A death ends on a heartbeat, so the next comes just after one: nearly the worst time.
        rest(8.2)
        results[i] = trial()
    end
    table.sort(results)
    return results[3]
end

---@param node swimring.Instance
---@return boolean
local function has_everyone(node) return node:size() >= #cluster end

---@param is_silent boolean whether its host stops answering too
---@return number
local function beats_to_bury(is_silent)
    local victim = table.remove(cluster)
    local id = victim.cfg.uuid
    if is_silent then firewall.drop('udp dport ' .. victim.cfg.uri:match('%d+$')) end
    return beats_for(function()
        victim:delete()
        return function(node)
            local member = node:member_by_uuid(id)
            return not member or member:status() == 'dead'
        end
    end)
end

local function bootstrap()
    local bytes = ip_bytes_sent()
    show('Bootstrap through one seed, beats', beats_for(function()
        for _ = 1, SIZE do add_node() end
        return has_everyone
    end))
    show('Bootstrap traffic, KiB a member', (ip_bytes_sent() - bytes) / SIZE / 1024)
    if os.getenv('BOOTSTRAP_ONLY') then os.exit(0) end
    -- What it left undone must not slow down the other trials.
    for _, node in ipairs(cluster) do
        for _, other in ipairs(has_everyone(node) and {} or cluster) do
            if not node:member_by_uuid(other.cfg.uuid) then tell_of(node, other) end
        end
    end
    rest(50)
    local missing = 0
    for _, node in ipairs(cluster) do
        for _, member in node:pairs() do missing = missing + (member:payload_str() and 0 or 1) end
    end
    show('Payloads missing 50 beats later', missing)
end

local function idle()
    -- The members that were just looked at are garbage, which is not the cluster's cost.
    collectgarbage()
    -- A sleep counts from the last yield.
    rest(1)
    local bytes, seconds, beats = ip_bytes_sent(), clock.proc(), 30
    rest(beats)
    show('Idle CPU, us a member and beat', (clock.proc() - seconds) * 1e6 / SIZE / beats)
    show('Idle traffic, bytes a member and beat', (ip_bytes_sent() - bytes) / SIZE / beats)
end

---@return fun(node: swimring.Instance): boolean
local function update()
    local author, text = cluster[math.random(SIZE)], payload(uuid.str():sub(1, 8))
    assert(author:set_payload_raw(text))
    return function(node) return node:member_by_uuid(author.cfg.uuid):payload_str() == text end
end

---@return fun(node: swimring.Instance): boolean
local function join()
    add_node()
    return has_everyone
end

---@return number
local function false_deaths()
    local count, mend = 0, firewall.drop('numgen random mod 10 lt 3')
    for _, node in ipairs(cluster) do
        node:on_member_event(function(member, event)
            if event:is_new_status() and member:status() == 'dead' then count = count + 1 end
        end)
    end
    rest(100)
    mend()
    return count
end

---Starts anew with 20 members, and parts them until each half has dropped the other.
---@return number
local function beats_to_heal()
    while #cluster > 0 do table.remove(cluster):delete() end
    for _ = 1, 20 do add_node() end
    beats_for(function() return has_everyone end)
    local lower = ('%d-%d'):format(10000 + started - 19, 10000 + started - 10)
    local mend = firewall.drop(('udp sport %s udp dport != %s'):format(lower, lower),
                               ('udp sport != %s udp dport %s'):format(lower, lower))
    beats_for(function() return function(node) return node:size() <= 10 end end)
    mend()
    return beats_for(function() return has_everyone end)
end

bootstrap()
idle()
show('Payload update, beats', median(function() return beats_for(update) end))
show('Join, beats', median(function() return beats_for(join) end))
show('Crashed process seen dead, beats', median(function() return beats_to_bury(false) end))
show('Silent host seen dead, beats', median(function() return beats_to_bury(true) end))
rest(10)
show('False deaths in 100 beats at 30% loss', false_deaths())
show('Healed split of 20 members, beats', beats_to_heal())
os.exit(0)
