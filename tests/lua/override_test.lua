-- The file that makes `require('swim')` give swimring.
local fio = require('fio')
local Process = require('support.process')
local t = require('support.test')

local PACKAGING = fio.abspath('packaging')

-- Which module `swim` is, in a Tarantool that starts after these words of the shell.
local function swim_after(words)
    return Process.run([[
        io.write(require('swim') == require('swimring') and 'swimring' or 'stock')
        os.exit(0)
    ]], ([[sh -c '%s %s $0']]):format(words, t.TARANTOOL)).output
end

local COPY = ('cp -R %s/override . &&'):format(PACKAGING)

t.case('the module alone overrides nothing', function() t.eq(swim_after(''), 'stock') end)

t.case('the override is swimring', function()
    assert(dofile(PACKAGING .. '/override/swim.lua') == require('swimring'))
end)

t.case_on_tarantool_3("the override works from the application's directory", function()
    t.eq(swim_after(COPY), 'swimring')
end)

t.case_on_tarantool_3('the override works from the search path', function()
    t.eq(swim_after(('LUA_PATH="%s/?.lua;$LUA_PATH"'):format(PACKAGING)), 'swimring')
end)

t.case_on_tarantool_3('TT_OVERRIDE_BUILTIN=false undoes the override', function()
    t.eq(swim_after(COPY .. ' TT_OVERRIDE_BUILTIN=false'), 'stock')
end)

t.run()
