-- What one worker does with one channel: it publishes, saves checkpoints and subscribes.
local clock, digest, fiber = require('clock'), require('digest'), require('fiber')
local jobs = require('data.history.jobs')

local now = clock.monotonic

---@class ChannelWork
---@field published integer how many of its messages were acknowledged
---@field position integer the last that its lasting subscription was given
local Work = {}
Work.__index = Work

local function some_size(usual, large)
    return math.random(math.random(30) == 1 and large or usual)
end

-- A subscriber can tell from a message whether it is whole, and whose it is.
local function message(id, sender, padding)
    return ('%s %s %d %s'):format(id, sender, padding, ('x'):rep(padding))
end

-- Records a publish. Returns its data, and the function that takes its results.
function Work:begin_publish()
    local padding = some_size(100, 3000)
    local id = self.recorder:add('publish', {channel = self.name, size = 64 + padding,
                                             called = now()})
    return message(id, self.uuid, padding), function(position, err)
        if jobs.finish(id, err, {position = position}) then self.published = self.published + 1 end
        return position
    end
end

---@return integer? position
function Work:publish(timeout)
    local data, finish = self:begin_publish()
    return finish(self.channel:publish(data, timeout))
end

-- Several are on their way at once, so their order is the library's doing.
function Work:publish_burst()
    for _ = 1, math.random(4) do
        local data, finish = self:begin_publish()
        assert(self.channel:start_publish(data, jobs.some_timeout(), finish))
    end
end

---Some states take several chunks.
function Work:checkpoint(position, timeout)
    local state = digest.urandom(some_size(2000, 300000))
    local id = self.recorder:add('checkpoint', {channel = self.name, position = position,
                                                digest = digest.crc32(state), called = now()})
    local _, err = self.channel:checkpoint(position, state, timeout)
    return jobs.finish(id, err, {})
end

---Subscribes, and records what comes.
---@param options {from: integer?, takes_checkpoints: boolean, on_position: fun(position: integer)?}
---@return {id: string, sub: swimring.Subscription}
function Work:subscribe(options)
    local recorder, on_position = self.recorder, options.on_position or function() end
    local id = recorder:add('subscription', {channel = self.name, from = options.from,
                                             takes_checkpoints = options.takes_checkpoints,
                                             called = now()})
    local sub = assert(self.channel:subscribe({
        from = options.from,
        on_message = function(data, position, sender)
            local name, padding = data:match('^(%S+) %S+ (%d+)')
            if not name or data ~= message(name, sender, padding) then
                jobs.report(('message %d is damaged, or is not from %s'):format(position, sender))
            end
            recorder:append(id, {'message', position, name})
            on_position(position)
        end,
        on_checkpoint = options.takes_checkpoints and function(state, position)
            recorder:append(id, {'checkpoint', position, digest.crc32(state)})
        end or nil,
        on_gap = function(first_lost, next_position)
            recorder:append(id, {'gap', first_lost, next_position, now()})
        end,
        on_error = jobs.report,
    }))
    if not options.from then recorder:update(id, {from = sub:next_position(), returned = now()}) end
    return {id = id, sub = sub}
end

-- A subscriber that starts in the past, and may read slowly.
function Work:subscribe_briefly()
    local is_slow = math.random(3) == 1
    local reader = self:subscribe({
        from = math.max(self.position - math.random(150), 1),
        takes_checkpoints = math.random(2) == 1,
        on_position = is_slow and function() fiber.sleep(0.02) end or nil,
    })
    fiber.sleep(math.random() * 0.5)
    reader.sub:close()
end

---Adds subscribers that read all that is kept, with and without the checkpoint.
function Work:read_all()
    for _, takes in ipairs({false, true}) do
        table.insert(self.readers, self:subscribe({from = 1, takes_checkpoints = takes}))
    end
end

---Whether the subscriptions that last have been given this position, which is the channel's last.
function Work:has_read(last)
    for _, reader in ipairs(self.readers) do
        if reader.sub:next_position() <= last then return false end
    end
    for _, reader in ipairs(self.readers) do
        self.recorder:update(reader.id, {is_complete = true})
    end
    return true
end

---@param recorder Recorder
---@param channel swimring.Channel
---@param uuid string this member's
---@return ChannelWork
function Work.start(recorder, channel, uuid)
    local self = setmetatable({recorder = recorder, channel = channel, name = channel.name,
                               uuid = uuid, published = 0, position = 0, readers = {}}, Work)
    jobs.repeatedly(0.1, function() self:publish(jobs.some_timeout()) end)
    jobs.repeatedly(0.4, function() self:publish_burst() end)
    jobs.repeatedly(2, function()
        if self.position > 0 then self:checkpoint(self.position, jobs.some_timeout()) end
    end)
    jobs.repeatedly(1, function()
        if self.readers[1] then return self:subscribe_briefly() end
        self.readers[1] = self:subscribe({
            takes_checkpoints = math.random(2) == 1,
            on_position = function(position) self.position = position end,
        })
    end)
    return self
end

return Work
