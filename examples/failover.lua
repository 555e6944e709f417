-- Three Tarantool instances that replicate from each other, of which only the leader is writable.
--
--   for i in 1 2 3; do tarantool examples/failover.lua $i & done
--
-- Kill the one that logs "writable", and about a second later another does. Replication is
-- asynchronous, so the last writes of a leader that crashes may be missing on its successor.
local fio, log, swimring = require('fio'), require('log'), require('swimring')

local INSTANCES = {
    {uuid = '00000000-0000-4000-8000-000000000001', uri = '127.0.0.1:3301'},
    {uuid = '00000000-0000-4000-8000-000000000002', uri = '127.0.0.1:3302'},
    {uuid = '00000000-0000-4000-8000-000000000003', uri = '127.0.0.1:3303'},
}
local me = assert(INSTANCES[tonumber(arg[1])], 'usage: tarantool failover.lua 1|2|3')
local dir = 'failover-' .. arg[1]
assert(fio.mktree(dir))

local uuids, uris = {}, {}
for i, instance in ipairs(INSTANCES) do uuids[i], uris[i] = instance.uuid, instance.uri end

-- swimring takes the UDP port, and Tarantool the TCP port of the same number.
local swim = assert(swimring.new({uuid = me.uuid, uri = me.uri, seeds = uris}))
local election = assert(swim:election({voters = uuids, state_dir = dir, preempt_after = false}))
rawset(_G, 'swim', swim) -- An instance that nothing refers to is collected.

-- A new replica set needs one writable instance to create it.
local is_new = #fio.glob(dir .. '/*.snap') == 0
if is_new then assert(election:wait_leader()) end
box.cfg({
    work_dir = dir,
    listen = me.uri,
    replication = uris,
    replication_connect_quorum = 2,
    replication_connect_timeout = is_new and 30 or 1,
    read_only = not (is_new and election:is_leader()),
})
box.once('schema', function()
    box.schema.space.create('orders'):create_index('id')
    box.schema.user.grant('guest', 'replication')
    box.schema.user.grant('guest', 'read,write', 'space', 'orders')
end)

local function follow_the_lease()
    local is_leader = election:is_leader()
    box.cfg({read_only = not is_leader})
    log.info(is_leader and 'writable' or 'read-only')
end

-- A trigger runs a moment after the lease ends, and much later in a process that was paused. So
-- each write checks the lease too.
box.space.orders:before_replace(function()
    if box.session.type() ~= 'applier' and not election:is_leader() then
        box.error(box.error.READONLY)
    end
end)
election:on_change(follow_the_lease)
follow_the_lease()
