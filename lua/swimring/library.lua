-- The loaded `libswimring.so`. Every module holds it, since collecting it would unload it.
local ffi = require('ffi')
local host = require('swimring.host')
require('swimring.cdef')
-- LuaJIT refuses to declare a type twice, even if the rest of this load fails and is tried again.
package.preload['swimring.cdef'] = function() end

local path = host.find_library('libswimring')
if not path then
    error('swimring: libswimring.so is not in package.cpath; run make, and add ' ..
          'target/release/?.so to LUA_CPATH', 0)
end

local C = ffi.load(path)
if C.swimring_abi_version() ~= C.SWIMRING_ABI_VERSION then
    error(('swimring: %s has ABI version %d, and these Lua files need %d; install both together')
        :format(path, C.swimring_abi_version(), C.SWIMRING_ABI_VERSION), 0)
end

return C
