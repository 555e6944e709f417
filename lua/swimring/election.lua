-- Leader election: `s:election` and the object that it returns. See docs/election.md.
local ffi = require('ffi')
local C, host = require('swimring.library'), require('swimring.host')
local args, errors = require('swimring.args'), require('swimring.errors')
local handle, inbox = require('swimring.handle'), require('swimring.inbox')
local instance, member = require('swimring.instance'), require('swimring.member')
local request, resource = require('swimring.request'), require('swimring.resource')
local Triggers = require('swimring.triggers')

local new_config, free_config = handle.type('swimring_election_config')
local new_election, free_election = handle.type('swimring_election')
local new_state, free_state = handle.type('swimring_election_state')
local DEFAULT_NAME = ffi.string(C.swimring_election_default_name())

---@class swimring.ElectionOptions
---@field voters swimring.Uuid[]|'none'|'learn' the first voters; 'none' allows two leaders
---@field state_dir? string where the record is kept; required on a voter
---@field name? string 'default'
---@field rank? integer the live voter with the lowest should lead; 1
---@field lease? number seconds that a leader lasts without hearing from its voters; 1
---@field session_ttl? number seconds that locks last without a renewal; five of the leader's leases
---@field algorithm? 'bully'|'ring' 'bully'
---@field preempt_after? number|false seconds that a better voter must be up to take over; 10
---@field found? boolean whether the only voter founds a group without waiting for silent seeds

local election = resource.class('election', function(e) return e:status() or {} end)
local closed = election.closed

---@class swimring.Election: swimring.Resource
local methods = election.methods

local function read_uuid(value, where)
    if value == nil then args.raise(where, 'expected the UUID of a voter') end
    return args.uuid(value, ('%s: voter %q'):format(where, tostring(value))) or args.NIL_UUID
end

local function read_uuids(value, where, name)
    return table.concat(args.list(value, where, name, read_uuid))
end

-- What sets each word that may stand for a list of voters.
local VOTER_WORDS = {
    none = C.swimring_election_config_set_no_voters,
    learn = C.swimring_election_config_set_learn_voters,
}

local function read_voters(value, where, name)
    if type(value) ~= 'string' then return read_uuids(value, where, name) end
    return VOTER_WORDS[value:lower():match('^%s*(%a+)%s*$')]
        or args.raise(where, "voters must be a list of UUIDs, or 'none' or 'learn'")
end

local function set_voters(config, voters)
    if type(voters) ~= 'string' then return voters(config) end
    return C.swimring_election_config_set_voters(config, voters, #voters / 16)
end

local function read_rank(value, where, name)
    if args.integer(value, where, name) >= 0 and value < 2 ^ 32 then return value end
    args.raise(where, 'rank must be from 0 to 4294967295')
end

local function read_delay(value, where, name)
    return value == false and math.huge or args.number(value, where, name .. ', or false')
end

-- For each option, what checks its Lua type and what sets it.
local OPTIONS = {
    name = {args.text, C.swimring_election_config_set_name},
    voters = {read_voters, set_voters},
    state_dir = {args.text, C.swimring_election_config_set_state_dir},
    rank = {read_rank, C.swimring_election_config_set_rank},
    lease = {args.number, C.swimring_election_config_set_lease},
    session_ttl = {args.number, C.swimring_election_config_set_session_ttl},
    algorithm = {args.text, C.swimring_election_config_set_algorithm},
    preempt_after = {read_delay, C.swimring_election_config_set_preempt_after},
    found = {args.boolean, C.swimring_election_config_set_found},
}

local function open(node, options, where)
    local config, status = handle.expect(new_config()), C.SWIMRING_OK
    for name, value in pairs(options) do
        local option = OPTIONS[name] or args.raise(where, 'unknown option %s', tostring(name))
        if value ~= nil and status == C.SWIMRING_OK then
            status = option[2](config, option[1](value, where, name))
        end
    end
    local opened
    if status == C.SWIMRING_OK then opened, status = new_election(node.handle, config) end
    free_config(config)
    return opened, status
end

local function key_of(name) return 'election ' .. name end

---@class swimring.Instance
local instance_methods = instance.methods

---Joins an election, as a voter if the list names this member. It stays open until `close`, or
---until the instance ends.
---@param options swimring.ElectionOptions
---@return swimring.Election?, swimring.Error?
function instance_methods:election(options)
    local where = 'swim:election'
    local node = instance.check(self, where)
    options = args.table(options == nil and {} or options, where, 'of options')
    local opened, status = open(node, options, where)
    if not opened then return nil, errors.from_status(status, 'swim.election') end
    local key = key_of(options.name == nil and DEFAULT_NAME or options.name)
    return election.new(node, key, opened, {on_change = Triggers.new('swimring leader handler')})
end

---Whether this member holds the lease now. It reads the clock, so it is right even in a fiber that
---has not yielded for a long time.
---@return boolean
function methods:is_leader()
    return C.swimring_election_is_leader(election.check(self, 'election:is_leader'))
end

-- The table may not have the leader yet. It is then a member that counts as dropped.
local function leader_from(node, entry)
    return node.view:find(entry.uuid) or member.detached(entry)
end

---@class swimring.ElectionStatus
---@field leader swimring.Member?
---@field term integer? the leader's
---@field is_leader boolean whether this member holds the lease, in that term
---@field voters swimring.Uuid[]
---@field reason string? why there is no leader

---@return swimring.ElectionStatus?, swimring.Error?
function methods:status()
    if not election.check(self, 'election:status') then return closed() end
    local state, failure = new_state(self._handle)
    if not state then return nil, errors.from_status(failure, 'election.status') end
    local status = {is_leader = state.is_leader, voters = {}}
    if state.term > 0 then
        status.leader, status.term = leader_from(self._node, state.leader), tonumber(state.term)
    else
        status.reason = ffi.string(state.reason)
    end
    for i = 1, tonumber(state.voter_count) do
        status.voters[i] = host.uuid(state.voters + (i - 1) * 16)
    end
    free_state(state)
    return status
end

---The leader that this member knows of, and its term; nil if there is none.
---@return swimring.Member?, integer?
function methods:leader()
    election.check(self, 'election:leader')
    local state = self._handle and new_state(self._handle)
    if not state then return nil end
    local term = tonumber(state.term)
    local leader = term > 0 and leader_from(self._node, state.leader) or nil
    free_state(state)
    return leader, leader and term
end

---Waits until there is a leader, which may be another member. The error says why there is none.
---@param timeout? number seconds; for ever by default
---@return swimring.Member?, integer|swimring.Error
function methods:wait_leader(timeout)
    election.check(self, 'election:wait_leader')
    local deadline = host.now() + args.timeout(timeout, 'election:wait_leader')
    while true do
        local status, err = self:status()
        if not status then return nil, err end
        if status.leader then return status.leader, status.term end
        local left = deadline - host.now()
        if left <= 0 then
            return nil, errors.new('TimedOut', 'there is no leader: ' .. status.reason)
        end
        inbox.wait(self._node, self, left)
    end
end

---Like `s:on_member_event`, for changes of leader. The member and the term are nil when there is
---none. A slow trigger gets only the latest change.
---@overload fun(self, trigger: fun(leader: swimring.Member?, term: integer?, ctx: any)): function
function methods:on_change(...) return election.set_trigger(self, 'on_change', ...) end

---Hands the lead to the best other voter. This member does not stand again until another has led.
---@return true?, swimring.Error?
function methods:resign()
    if not election.check(self, 'election:resign') then return closed() end
    return errors.result(C.swimring_election_resign(self._handle), 'election.resign')
end

---Changes this member's rank. With false it hands over any lead and does not stand again, but
---still votes.
---@param rank integer|false
---@return true?, swimring.Error?
function methods:set_rank(rank)
    local where = 'election:set_rank'
    election.check(self, where)
    if rank ~= false then read_rank(rank, where, 'rank, or false') end
    if not self._handle then return closed() end
    local status = rank and C.swimring_election_set_rank(self._handle, rank)
        or C.swimring_election_clear_rank(self._handle)
    return errors.result(status, 'election.set_rank')
end

local CHANGE_TIMEOUT = 30

local function ask_leader(e, method, voter, timeout)
    local where = 'election:' .. method
    election.check(e, where)
    local uuid = (voter ~= false or method ~= 'transfer') and read_uuid(voter, where) or nil
    timeout = args.timeout(timeout or CHANGE_TIMEOUT, where)
    if not e._handle then return closed() end
    local start = C['swimring_election_start_' .. method]
    local status = start(e._handle, uuid, timeout, nil, request.id)
    return request.wait_done(e._node, status, 'election.' .. method)
end

---Asks the leader to hand over to a voter, and waits until that one leads.
---@param voter swimring.Uuid|false with false the leader picks the best other voter
---@param timeout? number seconds; 30
---@return true?, swimring.Error?
function methods:transfer(voter, timeout) return ask_leader(self, 'transfer', voter, timeout) end

---Asks the leader to make a member a voter, and waits until that is complete. The member must be
---running, with this election open and a `state_dir`.
---@param voter swimring.Uuid
---@param timeout? number seconds; 30
---@return true?, swimring.Error?
function methods:add_voter(voter, timeout)
    return ask_leader(self, 'add_voter', voter, timeout)
end

---Asks the leader to remove a voter, which need not be running, and waits until that is complete.
---@param voter swimring.Uuid
---@param timeout? number seconds; 30
---@return true?, swimring.Error?
function methods:remove_voter(voter, timeout)
    return ask_leader(self, 'remove_voter', voter, timeout)
end

---Leaves the election, handing over any lead. No trigger runs after it. It does not yield.
function methods:close()
    if election.check(self, 'election:close') then free_election(resource.detach(self)) end
end

---Rewrites the record of a stopped voter so that `voters`, which must include it, are the voters.
---It is for when a majority is lost for good; docs/election.md says what it gives up.
---@param options {state_dir: string, voters: swimring.Uuid[], name: string?}
---@return true?, swimring.Error?
function election.recover(options)
    local where = 'swimring.recover_election'
    for name in pairs(args.table(options, where, 'of options')) do
        if name ~= 'state_dir' and name ~= 'voters' and name ~= 'name' then
            args.raise(where, 'unknown option %s', tostring(name))
        end
    end
    local dir = args.text(options.state_dir, where, 'state_dir')
    local name = args.text(options.name == nil and DEFAULT_NAME or options.name, where, 'name')
    local voters = read_uuids(options.voters, where, 'voters')
    return errors.result(C.swimring_election_recover(dir, name, voters, #voters / 16), where)
end

---The open election that an event names.
function election.named(node, name) return node.resources[key_of(name)] end

election.member = leader_from

inbox.on(C.SWIMRING_EVENT_LEADER, function(node, event)
    local e = election.named(node, ffi.string(event.data))
    if not e then return end
    local leader = event.number > 0 and leader_from(node, event.member) or nil
    e._triggers.on_change:post(leader, leader and tonumber(event.number), e)
    inbox.complete(node, e)
end)

return election
