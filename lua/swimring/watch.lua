-- Following a map: `m:watch` and the object that it returns. See docs/map.md.
local ffi = require('ffi')
local C, Map = require('swimring.library'), require('swimring.map')
local args, errors = require('swimring.args'), require('swimring.errors')
local inbox, reader = require('swimring.inbox'), require('swimring.reader')
local Worker = require('swimring.worker')

local function deliver(self, answer, index)
    local entry = answer.entries + index
    if entry.kind ~= C.SWIMRING_ENTRY_CAUGHT_UP then
        return Worker.call(self._title, self._handlers.on_change, Map.read_entry(entry))
    end
    self._is_ready = true
    inbox.complete(self._node, self)
end

local Watch = reader.class({
    name = 'watch',
    batch_type = 'swimring_answer',
    count = function(answer) return tonumber(answer.number) end,
    deliver = deliver,
    serialize = function(w) return {is_open = w:is_open(), is_ready = w._is_ready or false} end,
})

---@class swimring.Watch: swimring.Reader
local methods = Watch.methods

---Waits until the callback has been given the values that the keys had when the watch began.
---@param timeout? number seconds; for ever by default
---@return true?, swimring.Error?
function methods:wait_ready(timeout)
    Watch.check(self, 'watch:wait_ready')
    timeout = args.timeout(timeout, 'watch:wait_ready')
    if self._handle and not self._is_ready then inbox.wait(self._node, self, timeout) end
    if not self._handle then return Watch.closed() end
    if self._is_ready then return true end
    return nil, errors.new('TimedOut', 'watch.wait_ready: the present values have not all come')
end

local OPTIONS = {on_error = true}
local out = ffi.new('swimring_watch *[1]')

---Gives `on_change` the present values of the keys that start with `prefix`, and then each change,
---one at a time. It does not yield, and lasts until `close`, or until the election is closed.
---@param prefix string?
---@param on_change fun(key: string, value: any, version: integer) the value is nil after a delete
---@param options? {on_error: fun(err: swimring.Error)?} as for a subscription
---@return swimring.Watch?, swimring.Error?
function Map.methods:watch(prefix, on_change, options)
    local where = 'map:watch'
    local node = Map.check(self, where)
    prefix = Map.read_key(prefix == nil and '' or prefix, where, 'prefix')
    if type(on_change) ~= 'function' then args.raise(where, 'expected function after prefix') end
    local on_error = args.handler(args.options(options, where, OPTIONS).on_error, where)
    if not node then return Map.closed() end
    local status = C.swimring_map_watch(self._handle, prefix, out)
    if status ~= C.SWIMRING_OK then return nil, errors.from_status(status, 'map.watch') end
    local title = ('the watch of %q'):format(self.name)
    return Watch.open(self._election, out[0], title, {on_change = on_change, on_error = on_error})
end
