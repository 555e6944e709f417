-- swim.new and s:cfg.
local clock, errno, yaml = require('clock'), require('errno'), require('yaml')
local nodes, t = require('support.nodes'), require('support.test')
local swim = nodes.module

t.case('new without options makes an unconfigured instance', function()
    t.eq(nodes.new():is_configured(), false)
    t.eq(nodes.new(false):is_configured(), false)
    t.eq(nodes.new({generation = 5}):is_configured(), false)
end)

t.case('new configures with any other table, and leaves the table alone', function()
    t.fails('SwimError', 'swim.cfg: UUID and URI are mandatory in a first config', swim.new({}))
    local options = {uri = nodes.uri(), uuid = nodes.uuid(), generation = 5}
    local copy = nodes.merge(options)
    local s = nodes.new(options)
    t.eq(options, copy)
    t.eq({s:is_configured(), s:self():uri(), s:self():uuid():str()}, {true, copy.uri, copy.uuid})
    t.eq(s:self():incarnation().generation, 5ULL)
    for _, bad in ipairs({1, 'text', true}) do
        t.raises('swim:cfg: expected table configuration', swim.new, bad)
    end
end)

t.case('generation is a whole number, and by default the time in microseconds', function()
    for _, bad in ipairs({1.5, '1', -1}) do
        t.raises('swim.new: generation should be non-negative integer', swim.new,
                 {generation = bad})
    end
    local s = nodes.new({generation = 0})
    assert(s:cfg({uri = nodes.uri(), uuid = nodes.uuid()}))
    t.eq(s:self():incarnation().generation, 0ULL)
    local seconds = tonumber(nodes.quiet():self():incarnation().generation) / 1e6
    assert(math.abs(seconds - clock.time()) < 60)
    t.eq(nodes.quiet():self():incarnation(), nodes.quiet():self():incarnation())
end)

t.case('an unconfigured instance has five methods', function()
    local s = nodes.new()
    for name in ('delete is_configured set_codec on_member_event'):gmatch('%S+') do
        t.eq(type(s[name]), 'function', name)
    end
    for name in ([[size self pairs quit member_by_uuid add_member remove_member probe_member
        broadcast set_payload set_payload_raw]]):gmatch('%S+') do
        t.eq(s[name], nil, name)
    end
    t.eq(s:cfg({uri = nodes.uri(), uuid = nodes.uuid()}), true)
    t.eq(s:size(), 1)
end)

t.case('the first cfg needs both uri and uuid', function()
    local s = nodes.new()
    for _, options in ipairs({{uri = 0}, {uuid = nodes.uuid()}}) do
        t.fails('SwimError', 'UUID and URI are mandatory in a first config', s:cfg(options))
    end
    t.eq({s:is_configured(), s.cfg.uri, s.cfg.uuid}, {false})
end)

t.case('options of the wrong type or name raise', function()
    local s = nodes.quiet()
    local function raises(message, options) t.raises('swim:cfg: ' .. message, s.cfg, s, options) end
    raises('expected table configuration', nil)
    raises('expected table configuration', 5)
    raises('expected number heartbeat_rate', {heartbeat_rate = '1'})
    raises('expected number ack_timeout', {ack_timeout = true})
    raises('unknown gc_mode', {gc_mode = 'ON'})
    raises('unknown gc_mode', {gc_mode = false})
    raises('unknown option colour', {colour = 1})
    raises('unknown option generation', {generation = 1})
end)

t.case('a timer of 0 or less: stock ignores it, swimring refuses it', function()
    local s = nodes.quiet()
    for _, name in ipairs({'heartbeat_rate', 'ack_timeout'}) do
        for _, value in ipairs({0, -5}) do
            if nodes.is_stock then
                t.eq({s:cfg({[name] = value}), s.cfg[name]}, {true, value})
            else
                t.fails('IllegalParams', name, s:cfg({[name] = value}))
                t.eq(s.cfg[name], 3600)
            end
        end
    end
end)

t.case('a port in use is a SocketError with errno, and nothing changes', function()
    local s, other = nodes.quiet(), nodes.quiet()
    local self, uri = s:self(), s:self():uri()
    local err = t.fails('SocketError', 'bind',
                        s:cfg({uri = other.cfg.uri, uuid = nodes.uuid(), ack_timeout = 1}))
    t.eq({err.errno, err:match('^bind')}, {errno.EADDRINUSE, 'bind'})
    t.eq({s:self() == self, self:uri(), s.cfg.uri, s.cfg.ack_timeout}, {true, uri, uri, 3600})
    t.eq(s:size(), 1)
    nodes.join(other, s)
    t.fails('SocketError', 'bind', swim.new({uri = uri, uuid = nodes.uuid()}))
end)

t.case('a UUID in the table cannot be taken, and nothing changes', function()
    local s = nodes.quiet()
    local uri = s:self():uri()
    t.fails('SwimError', 'swim.cfg: a member with such UUID already exists',
            s:cfg({uuid = nodes.add(s):uuid(), uri = nodes.uri()}))
    t.eq(s:self():uri(), uri)
    t.eq(s:cfg({uuid = s:self():uuid()}), true)
end)

t.case('a new uri rebinds and raises the version; port 0 keeps the socket', function()
    local s, uri = nodes.quiet(), nodes.uri()
    local old = s:self():uri()
    assert(s:cfg({uri = uri}))
    t.eq({s:self():uri(), s:self():incarnation().version}, {uri, 1ULL})
    assert(s:cfg({uri = 0}) and s:cfg({uri = uri}))
    t.eq({s:self():uri(), s:self():incarnation().version}, {uri, 1ULL})
    nodes.join(nodes.quiet({uri = old}), s)
end)

t.case('a new uuid makes a new self with the same state, and the old one has left', function()
    local s, id = nodes.quiet(), nodes.uuid()
    assert(s:set_payload('kept'))
    local old = s:self()
    assert(s:cfg({uuid = id}))
    local new = s:self()
    t.eq({new == old, old:status(), new:status(), s:size()}, {false, 'left', 'alive', 2})
    t.eq({new:uuid():str(), new:payload(), new:uri()}, {id, 'kept', old:uri()})
    t.eq(new:incarnation(), old:incarnation())
end)

t.case('s.cfg shows what was passed, verbatim, and no default', function()
    local id = nodes.uuid():upper()
    local s = nodes.new({uri = 0, uuid = id, generation = 1})
    t.eq({s.cfg.uri, s.cfg.uuid}, {0, id})
    t.eq({s.cfg.heartbeat_rate, s.cfg.ack_timeout, s.cfg.gc_mode, s.cfg.generation}, {})
    assert(s:cfg({gc_mode = 'off'}) and s:cfg({ack_timeout = 2}) and s:cfg({}))
    t.eq({s.cfg.uri, s.cfg.gc_mode, s.cfg.ack_timeout}, {0, 'off', 2})
end)

t.case('s.cfg is read-only and needs its instance', function()
    local s = nodes.quiet()
    t.raises('please, use swim:cfg{key = value} instead of swim.cfg.key = value',
             function() s.cfg.uri = 1 end)
    t.raises('swim:cfg: first argument is not a SWIM instance', s.cfg, {ack_timeout = 1})
    t.eq({next(s.cfg), next(s.cfg, 'index')}, {'index'})
end)

t.case('an instance and its cfg serialize as the options passed', function()
    local s, options = nodes.new(), {uri = 0, uuid = nodes.uuid(), gc_mode = 'on'}
    t.eq(yaml.decode(yaml.encode({s, s.cfg})), {{}, {}})
    assert(s:cfg(options))
    t.eq(yaml.decode(yaml.encode(s)), options)
    t.eq(yaml.decode(yaml.encode(s.cfg)), options)
    for _, object in ipairs({s, s.cfg, s:self()}) do t.contains(object, 'table: 0x') end
end)

t.case('gc_mode decides whether a dead member is dropped', function()
    local function watch(gc_mode)
        local s = nodes.quiet({heartbeat_rate = 0.02, ack_timeout = 0.01, gc_mode = gc_mode})
        return nodes.add(s)
    end
    local kept, dropped = watch('off'), watch('on')
    t.wait('both die', function() return kept:status() == 'dead' and dropped:is_dropped() end)
    t.sleep(0.3)
    t.eq({kept:is_dropped(), dropped:status()}, {false, 'dead'})
end)

t.run()
