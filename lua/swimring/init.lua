-- swimring for Tarantool and LuaJIT: all of Tarantool's `swim` API, and more. See docs/lua.md.
local args, inbox = require('swimring.args'), require('swimring.inbox')
local instance = require('swimring.instance')

-- Each of these adds its methods to the instance.
require('swimring.membership')
require('swimring.health')
require('swimring.ring')
require('swimring.admission')
require('swimring.calls')
require('swimring.router')
local election = require('swimring.election')

local swimring = {new = instance.new, recover_election = election.recover}

---Under LuaJIT: waits for news, updates the member tables and runs triggers and handlers.
---Under Tarantool, where fibers do that, it only sleeps.
---@param timeout? number the most seconds to wait; 0 by default
function swimring.poll(timeout) inbox.poll(args.timeout(timeout or 0, 'swimring.poll')) end

---A descriptor for an event loop under LuaJIT: call `poll` when it is readable.
---@return integer
function swimring.fd() return inbox.fd() end

return swimring
