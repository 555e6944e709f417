-- `e:storage`: the list of what an election's voters store. See docs/channels.md.
local ffi = require('ffi')
local C, election = require('swimring.library'), require('swimring.election')
local args, request = require('swimring.args'), require('swimring.request')

---@class swimring.StorageInfo
---@field kind 'channel'|'map'
---@field name string
---@field count integer the messages that a channel keeps, or the keys of a map
---@field bytes integer

---@type swimring.AnswerReader
local function read_list(answer)
    local list = {}
    for i = 1, tonumber(answer.number) do
        local info = answer.storage[i - 1]
        list[i] = {
            kind = info.kind == C.SWIMRING_STORAGE_CHANNEL and 'channel' or 'map',
            name = ffi.string(info.name),
            count = tonumber(info.count),
            bytes = tonumber(info.bytes),
        }
    end
    return list
end

---Asks the leader for the channels and then the maps, each in the order of their names.
---@param timeout? number seconds; for ever by default
---@return swimring.StorageInfo[]?, swimring.Error?
function election.methods:storage(timeout)
    election.check(self, 'election:storage')
    timeout = args.timeout(timeout, 'election:storage')
    if not self._handle then return election.closed() end
    local status = C.swimring_election_start_storage(self._handle, timeout, nil, request.id)
    return request.wait(self._node, status, 'election.storage', read_list)
end
