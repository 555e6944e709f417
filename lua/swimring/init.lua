-- swimring for Tarantool and LuaJIT: all of Tarantool's `swim` API, and more. See docs/lua.md.
local args, inbox = require('swimring.args'), require('swimring.inbox')
local instance = require('swimring.instance')

-- Each of these adds its methods to the instance.
require('swimring.membership')
require('swimring.health')
require('swimring.ring')
require('swimring.lock')
require('swimring.singleton')
require('swimring.admission')
require('swimring.subscription')
require('swimring.storage')
require('swimring.watch')
require('swimring.calls')
require('swimring.service')
require('swimring.router')
local election, names = require('swimring.election'), require('swimring.names')

local swimring = {new = instance.new, recover_election = election.recover, uuid_of = names.uuid_of}

---Under LuaJIT: waits for news, updates the member tables and runs triggers and handlers.
---Under Tarantool, where fibers do that, it only sleeps.
---@param timeout? number the most seconds to wait; 0 by default
function swimring.poll(timeout) inbox.poll(args.timeout(timeout or 0, 'swimring.poll')) end

---A descriptor for an event loop under LuaJIT: call `poll` when it is readable.
---@return integer
function swimring.fd() return inbox.fd() end

-- A code reloader clears `package.loaded`, and then gets these same modules again: the library
-- stays loaded and they must match it, and running nodes need their inbox and anchors.
local function keep(name, module) package.preload[name] = function() return module end end
keep('swimring', swimring)
keep('swimring.library', require('swimring.library'))
for name, module in pairs(package.loaded) do
    -- One that is still loading, such as the role, has a placeholder there.
    local is_loaded = type(module) ~= 'userdata' and type(module) ~= 'number'
    if is_loaded and tostring(name):find('^swimring%.') then keep(name, module) end
end

return swimring
