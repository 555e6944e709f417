-- Errors, and the spellings of URIs, UUIDs and bytes.
local ffi, uuid = require('ffi'), require('uuid')
local nodes, t = require('support.nodes'), require('support.test')

local function add(s, uri)
    local id = nodes.uuid()
    local ok, err = s:add_member({uri = uri, uuid = id})
    if not ok then return nil, err end
    return s:member_by_uuid(id):uri()
end

t.case('a returned error is a box.error, and the last one', function()
    local message = 'swim.add_member: URI and UUID are mandatory'
    local err = t.fails('SwimError', message, nodes.quiet():add_member({}))
    t.eq(ffi.istype(box.error.new({}), err), true)
    t.eq({err.message, tostring(err), err:match('URI and %u+')}, {message, message, 'URI and UUID'})
    t.eq({'<' .. err, err .. '>'}, {'<' .. message, message .. '>'})
    t.eq({err:unpack().type, err:unpack().message}, {'SwimError', message})
    t.eq(type(err.trace), 'table')
    t.eq(err == box.error.last(), true)
    local stock = {'SwimError', t.IS_TARANTOOL_3 and 0 or nil}
    t.eq({err.base_type, err.code}, nodes.is_stock and stock or {'CustomError', 0})
end)

t.case('a method called without its object says so', function()
    local s = nodes.quiet()
    for name in ([[size self pairs quit delete is_configured member_by_uuid add_member broadcast
        remove_member probe_member set_payload set_payload_raw set_codec]]):gmatch('%S+') do
        t.raises('first argument is not a SWIM instance', s[name])
    end
    t.raises('swim:size: first argument is not a SWIM instance', s.size, {})
    for name in ([[status uuid uri incarnation payload payload_str payload_cdata
        is_dropped]]):gmatch('%S+') do
        t.raises(('member:%s(): first argument is not a SWIM member'):format(name), s:self()[name])
    end
end)

t.case('box.NULL counts as nil', function()
    local s, null = nodes.quiet(), box.NULL
    local uri = s:self():uri()
    t.eq(s:cfg({uri = null, uuid = null, heartbeat_rate = null, gc_mode = null}), true)
    t.eq(s:self():uri(), uri)
    t.fails('SwimError', 'URI is mandatory', s:probe_member(null))
    t.fails('SwimError', 'UUID is mandatory', s:remove_member(null))
    assert(s:set_payload(1) and s:set_payload(null))
    t.eq(s:self():payload_str(), nil)
end)

t.case('every spelling of a URI means the same address', function()
    local s = nodes.quiet()
    for _, uri in ipairs({
        3333, '3333', 'localhost:3333', '127.1:3333', '2130706433:3333', '0x7f.1:3333',
        '0177.0.0.1:3333', 'udp://127.0.0.1:3333', 'user:pw@127.0.0.1:3333',
        '127.0.0.1:3333/path?x=1',
    }) do
        t.eq(add(s, uri), '127.0.0.1:3333', uri)
    end
end)

t.case('a URI of another type raises', function()
    local s = nodes.quiet()
    for _, uri in ipairs({3301ULL, true, {}, print}) do
        t.raises('swim:add_member: expected string URI or port number', add, s, uri)
        t.raises('swim:cfg: expected string URI or port number', s.cfg, s, {uri = uri})
        t.raises('swim:probe_member: expected string URI or port number', s.probe_member, s, uri)
    end
end)

t.case('port 0 binds any free port', function()
    for _, uri in ipairs({0, '127.0.0.1:0'}) do
        assert(nodes.quiet({uri = uri}):self():uri():match('^127%.0%.0%.1:[1-9]%d*$'))
    end
end)

t.case('a port that is not one: stock guesses, swimring refuses', function()
    local s = nodes.quiet()
    for uri, guess in pairs({[70000] = 4464, ['127.0.0.1:70000'] = 4464, ['127.1:http'] = 0}) do
        if nodes.is_stock then
            t.eq(add(s, uri), '127.0.0.1:' .. guess)
        else
            t.fails('SocketError', 'invalid uri', add(s, uri))
        end
    end
end)

t.case('add_member takes port 0', function()
    t.eq(add(nodes.quiet(), 0), '127.0.0.1:0')
end)

t.case('INADDR_ANY and Unix sockets are refused', function()
    local s = nodes.quiet()
    for uri, message in pairs({
        ['0.0.0.0:3333'] = 'INADDR_ANY is not supported',
        ['0:3333'] = 'INADDR_ANY is not supported',
        ['unix/:/path'] = 'only IP sockets are supported',
        ['/path'] = 'only IP sockets are supported',
    }) do
        t.fails('IllegalParams', 'swim.add_member: ' .. message, add(s, uri))
        t.fails('IllegalParams', 'swim.probe_member: ' .. message, s:probe_member(uri))
        t.fails('IllegalParams', 'swim.cfg: ' .. message, s:cfg({uri = uri}))
    end
end)

t.case('what is not an IP address and a port is a SocketError', function()
    local s = nodes.quiet()
    for _, uri in ipairs({
        'db.invalid:3333', 'LOCALHOST:3333', '::1:3333', '255.255.255.255:1', '127.0.0.1',
        ':3333', '', ' 3333', -1, 1.5,
    }) do
        t.fails('SocketError', ('invalid uri "%s"'):format(uri), add(s, uri))
    end
end)

t.case('a UUID is a string in either case, or cdata', function()
    local s = nodes.quiet()
    local member = nodes.add(s)
    local text = member:uuid():str()
    for _, id in ipairs({text, text:upper(), uuid.fromstr(text)}) do
        t.eq(s:member_by_uuid(id) == member, true)
    end
end)

t.case('a malformed UUID raises', function()
    local s, id = nodes.quiet(), nodes.uuid()
    for _, bad in ipairs({
        (id:gsub('-', '')), '{' .. id .. '}', id .. ' ', uuid.fromstr(id):bin(), '',
        'z' .. id:sub(2),
    }) do
        t.raises('swim:member_by_uuid: invalid UUID', s.member_by_uuid, s, bad)
        t.raises('swim:remove_member: invalid UUID', s.remove_member, s, bad)
        t.raises('swim:add_member: invalid UUID', s.add_member, s, {uri = 1, uuid = bad})
        t.raises('swim:cfg: invalid UUID', s.cfg, s, {uuid = bad})
    end
    for _, bad in ipairs({1, true, {}, 1ULL}) do
        t.raises('expected string UUID or struct tt_uuid', s.member_by_uuid, s, bad)
    end
end)

t.case('a UUID of any variant is accepted, as from Tarantool 3.2', function()
    local s, member = nodes.quiet(), {uri = 1, uuid = 'a1b2c3d4-e5f6-4718-f93a-4b5c6d7e8f90'}
    if nodes.is_stock and not t.IS_TARANTOOL_3 then
        return t.raises('invalid UUID', s.add_member, s, member)
    end
    assert(s:add_member(member))
    t.eq(s:member_by_uuid(member.uuid):uuid():str(), member.uuid)
end)

t.case('the zero UUID counts as not given', function()
    local s, zero = nodes.quiet(), uuid.NULL:str()
    local id = s:self():uuid()
    t.fails('SwimError', 'URI and UUID are mandatory', s:add_member({uri = 1, uuid = zero}))
    t.fails('SwimError', 'UUID is mandatory', s:remove_member(uuid.NULL))
    t.fails('SwimError', 'mandatory in a first config', nodes.module.new({uri = 0, uuid = zero}))
    t.eq(s:cfg({uuid = zero}), true)
    t.eq(s:self():uuid(), id)
    t.eq(s:member_by_uuid(zero), nil)
end)

t.case('bytes are a string, a prefix of one, or cdata with a size', function()
    local s = nodes.quiet()
    local function stored(...)
        assert(s:set_payload_raw(...))
        return s:self():payload_str()
    end
    t.eq(stored('hello'), 'hello')
    t.eq(stored('hello', 5), 'hello')
    t.eq(stored('hello', 2.9), 'he')
    t.eq(stored(ffi.new('char[4]', {1, 0, 2, 3}), 3), '\1\0\2')
    t.eq(stored(nil), nil)
    t.eq(s:set_codec({algo = 'aes128', key = ('k'):rep(20), key_size = 16}), true)
    t.eq(s:set_codec({algo = 'aes128', key = ffi.new('char[16]'), key_size = 16}), true)
end)

t.case('bytes and a size that do not agree raise', function()
    local s = nodes.quiet()
    for name, set in pairs({
        payload = function(value, size) s:set_payload_raw(value, size) end,
        key = function(value, size) s:set_codec({algo = 'des', key = value, key_size = size}) end,
    }) do
        t.raises(('explicit %s size > string length'):format(name), set, 'abc', 4)
        t.raises('size is mandatory for cdata ' .. name, set, ffi.new('char[8]'))
        t.raises('size is mandatory for cdata ' .. name, set, box.NULL)
        t.raises('size can not be set without ' .. name, set, nil, 0)
        t.raises(name .. ' should be either string or cdata', set, 5)
        t.raises(('expected number %s size'):format(name), set, 'abc', '1')
    end
end)

t.run()
