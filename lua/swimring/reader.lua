-- What subscriptions and watches share: each takes a batch from the library, and gives its items to
-- the user's callbacks one by one. It takes the next only then, so a slow callback costs no memory.
local ffi = require('ffi')
local C, host = require('swimring.library'), require('swimring.host')
local errors, inbox = require('swimring.errors'), require('swimring.inbox')
local resource, Worker = require('swimring.resource'), require('swimring.worker')

---@class swimring.Reader: swimring.Resource
---@field _title string names it in the log
---@field _batch ffi.cdata*? what it is working through
---@field _index integer the batch's next item, from 0
---@field _count integer the batch's items
---@field _is_readable boolean whether the library has announced another batch
---@field _is_paused boolean whether its callbacks must wait for the call that opens it
---@field _error swimring.Error? what ends it once the batch is done

local reader = {}

-- A program may keep nothing of a reader but what its callbacks write. If the collector then took
-- the node, that data would go stale without a word.
local open_readers = {} -- luacheck: ignore 241 (it only holds them)

local function key_of(id) return ('reader %d'):format(tonumber(id)) end

---@class swimring.ReaderKind
---@field name 'subscription'|'watch'
---@field batch_type string the C type that its `_recv` function gives
---@field count fun(batch: ffi.cdata*): integer
---@field deliver fun(object: swimring.Reader, batch: ffi.cdata*, index: integer) ends in
---`Worker.call`, since the callback may close the reader and so free the batch
---@field serialize fun(object: swimring.Reader): table

---Makes a class of resources whose `open` starts a reader.
---@param kind swimring.ReaderKind
function reader.class(kind)
    local name, deliver, class = kind.name, kind.deliver, resource.class(kind.name, kind.serialize)
    local recv, free = C['swimring_' .. name .. '_recv'], C['swimring_' .. name .. '_free']
    local free_batch, out = C[kind.batch_type .. '_free'], ffi.new(kind.batch_type .. ' *[1]')

    local function drop_batch(self)
        if self._batch then free_batch(ffi.gc(self._batch, nil)) end
        self._batch, self._index, self._count = nil, 0, 0
    end

    local function on_close(self)
        open_readers[self] = nil
        drop_batch(self)
    end

    ---Ends it. No callback starts after this. It does not yield, and closing twice does nothing.
    function class.methods:close()
        if class.check(self, name .. ':close') then free(ffi.gc(resource.detach(self), nil)) end
    end

    ---Whether it still delivers.
    ---@return boolean
    function class.methods:is_open() return class.check(self, name .. ':is_open') ~= nil end

    local function fail(self)
        local on_error = self._handlers.on_error
        self:close()
        if on_error then return Worker.call(self._title, on_error, self._error) end
        host.report(self._title, self._error)
    end

    local function take_batch(self)
        self._is_readable = false
        local status = recv(self._handle, 0, out)
        if status ~= C.SWIMRING_OK then
            self._error = errors.from_status(status, name)
        elseif out[0] ~= nil then
            self._batch = ffi.gc(out[0], free_batch)
            self._count = kind.count(self._batch)
        end
    end

    local function step(self)
        local index = self._index
        if index < self._count then
            self._index = index + 1
            deliver(self, self._batch, index)
            return true
        end
        drop_batch(self)
        if not self._handle or self._is_paused then return false end
        if self._error then
            fail(self)
        elseif self._is_readable then
            take_batch(self)
        else
            return false
        end
        return true
    end

    ---@param election swimring.Election
    ---@param handle ffi.cdata* which it takes over
    ---@param handlers table<string, function>
    function class.open(election, handle, title, handlers)
        local key = key_of(C['swimring_' .. name .. '_id'](handle))
        local self = class.new(election._node, key, ffi.gc(handle, free), {}, election)
        for method, handler in pairs(handlers) do self._handlers[method] = handler end
        self._title, self._index, self._count, self._on_close = title, 0, 0, on_close
        self._is_readable, self._is_paused, open_readers[self] = false, false, true
        self._worker = Worker.new('swimring ' .. name, step, self)
        return self
    end

    return class
end

inbox.on(C.SWIMRING_EVENT_READABLE, function(node, event)
    local self = node.resources[key_of(event.number)]
    if not self then return end
    self._is_readable = true
    self._worker:wake()
end)

return reader
