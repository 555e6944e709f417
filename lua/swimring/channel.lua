-- Ordered broadcast: `e:channel` and the object that it returns. See docs/channels.md.
local C, election = require('swimring.library'), require('swimring.election')
local args, errors = require('swimring.args'), require('swimring.errors')
local handle, operation = require('swimring.handle'), require('swimring.operation')
local request, value = require('swimring.request'), require('swimring.value')

local new_channel = handle.type('swimring_channel')

---Each `start_` method returns `true` at once, and later gives `callback` the results of the method
---that waits. Callbacks run one at a time. Without one, a failure is logged.
---@class swimring.Channel
---@field name string
---@field publish fun(self, data: any, timeout?: number): integer?, swimring.Error? the position
---@field checkpoint fun(self, position: integer, state: any, timeout?: number): true?, any
---@field delete fun(self, timeout?: number): true?, swimring.Error?
---@field start_publish fun(self, data: any, timeout?: number, callback?: function): true?, any
---@field start_checkpoint fun(self, position, state, timeout?, callback?: function): true?, any
---@field start_delete fun(self, timeout?: number, callback?: function): true?, swimring.Error?
local Channel = operation.class('channel', election.closed)

local OPTIONS = {keep = true}

---Names a channel, and sends nothing.
---@param name string
---@param options? {keep: integer?} each publish sets how many bytes of messages the voters keep
---@return swimring.Channel?, swimring.Error?
function election.methods:channel(name, options)
    local where = 'election:channel'
    election.check(self, where)
    name = args.text(name, where, 'name')
    local keep = args.options(options, where, OPTIONS).keep
    keep = keep == nil and C.SWIMRING_KEEP_UNCHANGED or args.natural(keep, where, 'keep')
    if not self._handle then return election.closed() end
    local opened, status = new_channel(self._handle, name, keep)
    if not opened then return nil, errors.from_status(status, 'election.channel') end
    return Channel.new(self, name, opened)
end

operation.define(Channel, 'publish', {
    arity = 2,
    read = request.read_number,
    start = function(channel, where, data, timeout)
        timeout, data = args.timeout(timeout, where), value.pack(data)
        return C.swimring_channel_start_publish(channel, data, #data, timeout, nil, request.id)
    end,
})

operation.define(Channel, 'checkpoint', {
    arity = 3,
    read = request.read_done,
    start = function(channel, where, position, state, timeout)
        position, timeout = args.natural(position, where, 'position'), args.timeout(timeout, where)
        state = value.pack(state)
        return C.swimring_channel_start_checkpoint(channel, position, state, #state, timeout, nil,
                                                   request.id)
    end,
})

operation.define(Channel, 'delete', {
    arity = 1,
    read = request.read_done,
    start = function(channel, where, timeout)
        timeout = args.timeout(timeout, where)
        return C.swimring_channel_start_delete(channel, timeout, nil, request.id)
    end,
})

return Channel
