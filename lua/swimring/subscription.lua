-- Reading a channel: `c:subscribe` and the object that it returns. See docs/channels.md.
local ffi = require('ffi')
local C, host = require('swimring.library'), require('swimring.host')
local args, errors = require('swimring.args'), require('swimring.errors')
local Channel, reader = require('swimring.channel'), require('swimring.reader')
local request, value = require('swimring.request'), require('swimring.value')
local Worker = require('swimring.worker')

---Callbacks run one at a time, in the channel's order. One that fails is logged, and the next runs.
---@class swimring.SubscribeOptions
---@field on_message fun(data: any, position: integer, sender: swimring.Uuid)
---@field on_checkpoint? fun(state: any, position: integer) without it, checkpoints are not read
---@field on_gap? fun(first_lost: integer, next_position: integer) without it, a gap ends it
---@field on_error? fun(err: swimring.Error) says why it has ended; without it, the log does
---@field from? integer the first position; by default, what comes next
---@field timeout? number seconds to wait for the leader, if there is no `from`; for ever by default

local CALLBACKS = {'on_message', 'on_checkpoint', 'on_gap', 'on_error'}
local OPTIONS = {from = true, timeout = true}
for _, name in ipairs(CALLBACKS) do OPTIONS[name] = true end

local WORDS = ffi.typeof('const uint64_t *')
local last_words, last_sender = ffi.new('uint64_t[2]'), nil

-- One sender's messages come in runs, and making a UUID costs more than the rest of a delivery.
local function sender_of(message)
    local words = ffi.cast(WORDS, message.sender)
    if not last_sender or words[0] ~= last_words[0] or words[1] ~= last_words[1] then
        last_words[0], last_words[1], last_sender = words[0], words[1], host.uuid(message.sender)
    end
    return last_sender
end

local function deliver(self, delivery, index)
    local handlers, position = self._handlers, tonumber(delivery.position) + index
    if delivery.kind == C.SWIMRING_DELIVERY_MESSAGES then
        local message = delivery.messages + index
        local data = value.unpack(ffi.string(message.data, message.data_size))
        self._next = position + 1
        return Worker.call(self._title, handlers.on_message, data, position, sender_of(message))
    end
    local next_position = tonumber(delivery.next)
    if delivery.kind == C.SWIMRING_DELIVERY_CHECKPOINT then
        local state = value.unpack(ffi.string(delivery.state, delivery.state_size))
        self._next = next_position
        return Worker.call(self._title, handlers.on_checkpoint, state, position)
    elseif handlers.on_gap then
        self._next = next_position
        return Worker.call(self._title, handlers.on_gap, position, next_position)
    end
    local text = 'subscription: the messages from %d to %d are lost, and there is no on_gap'
    self._error = errors.new('Gap', text:format(position, next_position - 1))
end

local Subscription = reader.class({
    name = 'subscription',
    batch_type = 'swimring_delivery',
    count = function(delivery) return math.max(tonumber(delivery.message_count), 1) end,
    deliver = deliver,
    serialize = function(sub) return {is_open = sub:is_open(), next_position = sub._next} end,
})

---@class swimring.Subscription: swimring.Reader
local methods = Subscription.methods

---The first position that no callback has been given. It is nil until the leader has said where
---a subscription without `from` starts.
---@return integer?
function methods:next_position()
    Subscription.check(self, 'subscription:next_position')
    return self._next
end

local out = ffi.new('swimring_subscription *[1]')
local PREFIX = 'channel.subscribe'

-- Without `from`, it leaves a request in `request.id`.
local function open(channel, options, where)
    local node, handlers = Channel.check(channel, where), {}
    options = args.options(options, where, OPTIONS)
    for _, name in ipairs(CALLBACKS) do handlers[name] = args.handler(options[name], where) end
    if not handlers.on_message then args.raise(where, 'expected function on_message') end
    local from = options.from ~= nil and args.natural(options.from, where, 'from') or nil
    local timeout, takes = args.timeout(options.timeout, where), handlers.on_checkpoint ~= nil
    if not node then return Channel.closed() end
    local status = from and C.swimring_channel_subscribe_from(channel._handle, from, takes, out) or
        C.swimring_channel_start_subscribe(channel._handle, takes, timeout, nil, request.id, out)
    if status ~= C.SWIMRING_OK then return nil, errors.from_status(status, PREFIX) end
    local title = ('the subscription to %q'):format(channel.name)
    local self = Subscription.open(channel._election, out[0], title, handlers)
    self._next, self._is_paused = from, not from
    return self
end

local function resume(self, position, err)
    self._next, self._error, self._is_paused = position, err, false
    self._worker:wake()
end

---Subscribes until `close`, or until the election is closed. Without `from` it waits for the
---leader, so that every message that is published after it returns is delivered.
---@param options swimring.SubscribeOptions
---@return swimring.Subscription?, swimring.Error?
function Channel.methods:subscribe(options)
    local sub, err = open(self, options, 'channel:subscribe')
    if not (sub and sub._is_paused) then return sub, err end
    local ok, position, failure = pcall(request.wait, sub._node, C.SWIMRING_OK, PREFIX)
    if ok and position then
        resume(sub, position)
        return sub
    end
    sub:close()
    if not ok then error(position, 0) end
    return nil, failure
end

---`subscribe` without the wait. If no leader answers within the timeout, `on_error` is told.
---@param options swimring.SubscribeOptions
---@return swimring.Subscription?, swimring.Error?
function Channel.methods:start_subscribe(options)
    local sub, err = open(self, options, 'channel:start_subscribe')
    if not (sub and sub._is_paused) then return sub, err end
    request.watch(sub._node, PREFIX, function(position, failure)
        resume(sub, position, failure)
    end, request.read_number)
    return sub
end
