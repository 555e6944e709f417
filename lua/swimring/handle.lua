-- The library's handles, owned by Lua's collector until they are freed by hand.
local ffi = require('ffi')
local C, errors = require('swimring.library'), require('swimring.errors')

local handle = {}

---Returns the constructor and the destructor of a handle type, such as 'swimring_node'.
---The constructor takes the inputs of its `_new` function, and returns the handle or `nil, status`.
function handle.type(name)
    local new, free = C[name .. '_new'], C[name .. '_free']
    local out = ffi.new(name .. ' *[1]')
    return function(...)
        local arguments, count = {...}, select('#', ...) + 1
        arguments[count] = out
        local status = new(unpack(arguments, 1, count))
        if status ~= C.SWIMRING_OK then return nil, status end
        return ffi.gc(out[0], free)
    end, function(pointer) free(ffi.gc(pointer, nil)) end
end

---Takes a constructor's results where a failure leaves nothing to do but raise.
function handle.expect(pointer, status)
    return pointer or error(errors.from_status(status, 'swimring'))
end

return handle
