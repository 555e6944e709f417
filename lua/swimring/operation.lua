-- The two forms of an operation on a channel or a map: one waits, and one calls back.
local args, errors = require('swimring.args'), require('swimring.errors')
local C, request = require('swimring.library'), require('swimring.request')
local Worker = require('swimring.worker')

-- The most callbacks that one node has not yet run, as many as the library's requests.
local MAX_CALLBACKS = 65536

local operation = {}

local function run_next(queue)
    local wait = queue[queue.first]
    if not wait or not queue.node.handle then return false end
    queue[queue.first], queue.first, queue.count = nil, queue.first + 1, queue.count - 1
    Worker.call(wait.where, wait.callback, wait.first, wait.second)
    return true
end

local function queue_of(node)
    if not node.callbacks then
        node.callbacks = {node = node, first = 1, last = 0, count = 0}
        node.callbacks.worker = Worker.new('swimring callbacks', run_next, node.callbacks)
    end
    return node.callbacks
end

local function enqueue(first, second, wait)
    local queue = wait.queue
    wait.first, wait.second, queue.last = first, second, queue.last + 1
    queue[queue.last] = wait
    queue.worker:wake()
end

local function raise_failure(_, err)
    if err then error(err, 0) end
end

---@class swimring.Operation
---@field arity integer how many arguments come before the callback: 1 to 3
---@field start fun(handle: ffi.cdata*, where: string, ...): ffi.cdata* reads the arguments, and
---calls the library with `request.id`
---@field read swimring.AnswerReader

---Adds the method `name`, which waits, and `start_NAME`, whose last argument gets the results.
---@param class {name: string, methods: table, check: fun(object, where: string): swimring.Node?}
---@param spec swimring.Operation
function operation.define(class, name, spec)
    local check, start, read, arity = class.check, spec.start, spec.read, spec.arity
    local where, start_where = class.name .. ':' .. name, class.name .. ':start_' .. name
    local prefix = class.name .. '.' .. name

    class.methods[name] = function(self, a, b, c)
        local node = check(self, where)
        if not node then return class.closed() end
        return request.wait(node, start(self._handle, where, a, b, c), prefix, read)
    end

    class.methods['start_' .. name] = function(self, a, b, c, d)
        local node = check(self, start_where)
        local callback = args.handler((select(arity + 1, a, b, c, d)), start_where)
        if not node then return class.closed() end
        local queue = queue_of(node)
        if queue.count >= MAX_CALLBACKS then
            local rule = '%s: the queue of callbacks is full: the limit is %d'
            return nil, errors.new('Full', rule:format(prefix, MAX_CALLBACKS))
        end
        local status = start(self._handle, start_where, a, b, c)
        if status ~= C.SWIMRING_OK then return nil, errors.from_status(status, prefix) end
        local wait = request.watch(node, prefix, enqueue, read)
        wait.queue, wait.callback, queue.count = queue, callback or raise_failure, queue.count + 1
        return true
    end
end

---Makes the class of an object that only names something in an election, and so needs no closing.
---@param name 'channel'|'map'
---@param closed fun(): nil, swimring.Error
function operation.class(name, closed)
    local class = {name = name, methods = {}, closed = closed}
    local metatable = {
        __index = class.methods, __serialize = function(object) return {name = object.name} end,
    }

    function class.new(election, own_name, handle)
        return setmetatable({name = own_name, _handle = handle, _election = election}, metatable)
    end

    ---@return swimring.Node? node nil once the election is closed
    function class.check(object, where)
        if getmetatable(object) ~= metatable then
            args.raise(where, 'first argument is not a %s', name)
        end
        return object._election._handle and object._election._node
    end

    return class
end

return operation
