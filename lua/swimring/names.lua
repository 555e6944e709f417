-- Names that stand for UUIDs. See docs/membership.md.
local ffi = require('ffi')
local C, host = require('swimring.library'), require('swimring.host')
local args, errors = require('swimring.args'), require('swimring.errors')
local instance = require('swimring.instance')

local names = {}

local uuid = ffi.new('uint8_t[16]')

---The UUID that a name stands for, as in `swimring agent --name`. A UUID stands for itself.
---Raises for anything else, since a nil would shorten a list of voters unnoticed.
---@param name string 1 to 64 bytes of letters, digits, '-', '_' and '.'; case does not count
---@return swimring.Uuid
function names.uuid_of(name)
    local where = 'swimring.uuid_of'
    if C.swimring_uuid_of(args.text(name, where, 'name'), uuid) ~= C.SWIMRING_OK then
        args.raise(where, '%q: %s', name, ffi.string(C.swimring_last_error()))
    end
    return host.uuid(uuid)
end

---Has log lines, and the reason why there is no leader, show this name in place of its UUID.
---@param name string
---@return true?, swimring.Error?
function instance.methods:add_name(name)
    local node = instance.check(self, 'swim:add_name')
    name = args.text(name, 'swim:add_name', 'name')
    return errors.result(C.swimring_node_add_name(node.handle, name), 'swim.add_name')
end

return names
