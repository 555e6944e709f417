-- Runs examples as real processes, in a directory that lasts until the case ends.
local fio, popen = require('fio'), require('popen')
local t = require('support.test')

local programs = {}

function programs.scratch()
    local dir = fio.tempdir()
    t.defer(function() fio.rmtree(dir) end)
    return dir
end

-- Returns the process, and a function that reads all that it has written.
function programs.start(dir, name, command)
    local path = fio.pathjoin(dir, name)
    assert(io.open(path, 'w')):close()
    local process = assert(popen.shell(('cd %s && exec %s >>%s 2>&1'):format(dir, command, name)))
    t.defer(function() process:close() end)
    return process, function()
        local file = assert(io.open(path))
        return file:read('*a'), file:close()
    end
end

-- Waits for the end of a process, and returns its exit code.
function programs.wait(process)
    t.wait('the process ends', function() return process.status.state ~= 'alive' end)
    return process.status.exit_code
end

-- Builds the program `name` in `dir`, against the shared library.
function programs.compile(dir, name, source)
    local library = package.searchpath('libswimring', package.cpath)
    assert(fio.symlink(library, dir .. '/libswimring.so.1'))
    local command = 'cc -std=c99 -Wall -Wextra -Werror -I%s %s %s -Wl,-rpath,%s -o %s'
    local compiler, output = programs.start(dir, 'cc.log', command:format(
        fio.abspath('include'), fio.abspath(source), library, dir, name))
    assert(programs.wait(compiler) == 0, (output()))
end

return programs
