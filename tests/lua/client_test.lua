-- Clients, which use a cluster without being members.
local fio = require('fio')
local nodes, t = require('support.nodes'), require('support.test')

local CODEC = {algo = 'aes128', mode = 'gcm', key = '1234567812345678'}

local function client_of(member)
    local client = nodes.new({client = true, seeds = {member:self():uri()}})
    assert(client:set_codec(CODEC))
    assert(client:wait_joined(20))
    return client
end

local function new_member()
    local member = nodes.lively()
    assert(member:set_codec(CODEC))
    return member
end

t.case('a client reads the table, calls, routes and locks, and fires no trigger', function()
    local member, events = new_member(), 0
    local id = member:self():uuid()
    member:on_member_event(function(m) if m:uuid() ~= id then events = events + 1 end end)
    member:on_call(function(caller, data) return {caller == nil, data} end)
    local dir = fio.tempdir()
    assert(member:router())
    assert(member:election({voters = {id}, state_dir = dir, found = true}))

    local client = client_of(member)
    t.eq(client:call(id, 7, 20), {true, 7})
    member:set_payload('new')
    t.wait('it arrives', function() return client:member_by_uuid(id):payload() == 'new' end)
    local router = assert(client:router())
    t.eq(assert(router:owner('key', 20)):uuid(), id)
    local ring = assert(assert(client:election({voters = {id}})):ring('jobs'))
    t.eq(ring:ticket(1, 20), 0)
    assert(ring:lock(20))
    t.eq(member:stats().clients, 1)
    client:quit()
    t.wait('the client is forgotten', function() return member:stats().clients == 0 end)
    t.eq({member:size(), events}, {1, 0})
end)

t.case('a client refuses what only a member can do', function()
    local client = client_of(new_member())
    local function refuses(text, ok, err) assert(not ok and tostring(err):find(text), err) end
    refuses('is for members', client:set_payload('x'))
    refuses('is for members', client:probe_member(nodes.uri()))
    refuses('is for members', client:router({points = 1}))
    refuses('is for members', client:election({voters = 'none'}))
    refuses('is for members', client:cfg({uuid = nodes.uuid()}))
    refuses('fixed when the node is made', client:cfg({client = false}))
end)

t.run()
