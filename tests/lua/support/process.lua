-- Child processes that end with the case, and whose standard error is kept.
local fio, popen = require('fio'), require('popen')
local line = require('support.line')
local t = require('support.test')

local Process = {}
Process.__index = Process

local function write_file(path, text)
    local file = assert(io.open(path, 'w'))
    file:write(text)
    file:close()
end

local function spawn(host, script)
    local self = setmetatable({dir = fio.tempdir(), unread = ''}, Process)
    write_file(self.dir .. '/main.lua', script)
    write_file(self.dir .. '/log', '')
    local command = ('cd %s && exec %s main.lua 2>>log'):format(self.dir, host)
    self.handle = assert(popen.shell(command, 'rw'))
    self.pid = self.handle.pid
    t.defer(function() self:close() end)
    return self
end

-- Kills the process, if it still runs.
function Process:close()
    self.handle:close()
    fio.rmtree(self.dir)
end

-- Returns the exit code, or the name of the signal that ended the process.
function Process:wait()
    t.wait('the process ends', function() return self.handle.status.state ~= 'alive' end)
    return self.handle.status.exit_code or self.handle.status.signame
end

-- Runs a script to its end; returns the process, with `exit_code` and `output`.
function Process.run(script, host)
    local self = spawn(host or t.TARANTOOL, script)
    self.exit_code = self:wait()
    self.output = self.handle:read({timeout = 1})
    return self
end

-- Starts a Tarantool that serves `call`.
function Process.start(host)
    return spawn(host or t.TARANTOOL, "require('support.line').serve()")
end

-- The same with a script that ends, since Tarantool 3 fails if SIGTERM cuts its script short.
function Process.start_server(host)
    return spawn(host or t.TARANTOOL, "require('fiber').create(require('support.line').serve)")
end

-- Runs `fn(...)` in the child and returns its result. `fn` must have no upvalues.
function Process:call(fn, ...)
    assert(self.handle:write(line.encode({string.dump(fn), ...})))
    while not self.unread:find('\n') do
        local more = assert(self.handle:read({timeout = 30}))
        if more == '' then error('the child ended: ' .. self:log()) end
        self.unread = self.unread .. more
    end
    local reply = line.decode(self.unread)
    self.unread = ''
    assert(reply.ok, reply.result)
    return reply.result
end

-- Takes a name such as 'SIGSTOP'.
function Process:signal(name) assert(self.handle:signal(popen.signal[name])) end

function Process:log()
    local file = assert(io.open(self.dir .. '/log'))
    local text = file:read('*a')
    file:close()
    return text
end

-- This process, behind the same `call`.
Process.here = {call = function(_, fn, ...) return fn(...) end}

return Process
