-- One process of the history test. The test calls these functions in it.
local fiber = require('fiber')
local ChannelWork, MapWork = require('data.history.channel_work'), require('data.history.map_work')
local jobs, records = require('data.history.jobs'), require('data.history.records')

local worker = {}
local s, election, map
local channels = {}

local function uuid(i) return ('00000000-0000-4000-8000-%012d'):format(i) end

---@class WorkerOptions
---@field index integer it binds 127.0.0.index, and the first three vote
---@field run string names this process
---@field is_client boolean
---@field dir string
---@field lease number
---@field session_ttl number
---@field keep table<string, integer> for each channel

---@param options WorkerOptions
function worker.start(options)
    local i, recorder = options.index, records.open(options.dir, options.run)
    math.randomseed(tonumber(fiber.time64() % 2 ^ 31))
    jobs.record_to(recorder)
    s = assert(require('swimring').new({
        client = options.is_client, uuid = not options.is_client and uuid(i) or nil,
        uri = ('127.0.0.%d:3301'):format(i), heartbeat_rate = 0.1, ack_timeout = 1,
        seeds = {'127.0.0.1:3301', '127.0.0.2:3301', '127.0.0.3:3301'},
    }))
    election = assert(s:election({
        voters = {uuid(1), uuid(2), uuid(3)}, state_dir = i <= 3 and options.dir .. '/' .. i or nil,
        lease = options.lease, session_ttl = options.session_ttl,
    }))
    for name, keep in pairs(options.keep) do
        local channel = assert(election:channel(name, {keep = keep}))
        channels[name] = ChannelWork.start(recorder, channel, tostring(s:self():uuid()))
    end
    map = MapWork.start(recorder, election)
end

---@return {counts: table<string, integer>, session_key: string?} progress counts that rise
function worker.progress()
    local counts = {['map calls'] = map.served}
    for name, work in pairs(channels) do
        counts['publishes to ' .. name] = work.published
        counts['messages from ' .. name] = work.position
    end
    return {counts = counts, session_key = map.session_key}
end

---@return {index: integer, term: integer}?
function worker.leader()
    local leader, term = election:leader()
    return leader and {index = tonumber(tostring(leader:uuid()):sub(-12)), term = term}
end

function worker.list_session_keys() return map:list_session_keys() end

function worker.start_stalled_watch() map:start_stalled_watch() end

worker.stop = jobs.stop

---Publishes a message to each channel. After that, no earlier write of its own can take effect.
---@return table<string, integer> positions
function worker.flush()
    local positions = {}
    for name, work in pairs(channels) do positions[name] = assert(work:publish(20)) end
    return positions
end

function worker.write_last_key() map:write_last_key() end

function worker.read_all()
    for _, work in pairs(channels) do work:read_all() end
end

---Whether its subscriptions have reached these last positions, and its watches the last write.
function worker.has_read(positions)
    for name, work in pairs(channels) do
        if not work:has_read(positions[name]) then return false end
    end
    return map:has_read()
end

return worker
