-- Cases and assertions, for Tarantool and plain LuaJIT. A file declares cases and ends in t.run().
local fiber = rawget(_G, '_TARANTOOL') and require('fiber')

-- The tests take fixed ports, broadcast and set firewall rules.
assert(os.getenv('IN_TEST_NAMESPACE'), 'run this file through tests/lua/run')

local PATIENCE = 20

local t = {
    -- For a shell command: the Tarantool that child processes run.
    TARANTOOL = '"$TARANTOOL"',
    IS_TARANTOOL_3 = fiber ~= nil and tonumber(_TARANTOOL:match('^%d+')) >= 3,
}
local cases, cleanups = {}, {}

local function current() return coroutine.running() or 'main' end

local function show(value)
    if type(value) == 'string' then return (('%q'):format(value):sub(1, 300)) end
    if type(value) ~= 'table' then return tostring(value) end
    local parts = {}
    for key, item in pairs(value) do
        local text = type(item) == 'table' and getmetatable(item) and tostring(item) or show(item)
        table.insert(parts, ('%s = %s'):format(tostring(key), text))
    end
    table.sort(parts)
    return '{' .. table.concat(parts, ', ') .. '}'
end

local function equal(a, b)
    if type(a) ~= type(b) then return false end
    if type(a) ~= 'table' or rawequal(a, b) then return a == b end
    for key, value in pairs(a) do
        if not equal(value, b[key]) then return false end
    end
    for key in pairs(b) do
        if type(a[key]) == 'nil' then return false end
    end
    return true
end

-- Compares types, and tables by content.
function t.eq(got, expected, what)
    if equal(got, expected) then return end
    error(('%s: expected %s, got %s'):format(what or 'value', show(expected), show(got)), 2)
end

function t.contains(text, part)
    if tostring(text):find(part, 1, true) then return end
    error(('expected %s in %s'):format(show(part), show(tostring(text))), 2)
end

-- `fn(...)` must raise a string that contains `part`.
function t.raises(part, fn, ...)
    local ok, err = pcall(fn, ...)
    t.eq(ok, false, 'success of a call that should raise ' .. part)
    t.eq(type(err), 'string')
    t.contains(err, part)
end

-- The results of a call must be nil and an error of this type whose message contains `part`.
function t.fails(error_type, part, result, err)
    t.eq(result, nil, 'result of a call that should fail with ' .. part)
    t.contains(err.message, part)
    t.eq(err.type, error_type)
    return err
end

function t.sleep(seconds)
    if fiber then fiber.sleep(seconds) else require('swimring').poll(seconds) end
end

-- Waits until `condition` returns a true value, and returns that.
function t.wait(what, condition)
    local deadline = os.time() + PATIENCE
    repeat
        local result = condition()
        if result then return result end
        t.sleep(0.01)
    until os.time() > deadline
    error('timed out waiting until ' .. what, 2)
end

-- Runs `fn` when the present case ends, latest first.
function t.defer(fn) table.insert(cleanups[current()], 1, fn) end

function t.case(name, fn)
    if not name:find(os.getenv('ONLY') or '', 1, true) then return end
    table.insert(cases, {name = name, fn = fn})
end

-- A case that an older Tarantool skips.
function t.case_on_tarantool_3(name, fn) t.case(name, t.IS_TARANTOOL_3 and fn) end

-- The frames below the case are the harness's own.
local function trace(err)
    return (debug.traceback(tostring(err), 2):gsub("\n%s*%[[^\n]*'xpcall'.*", ''))
end

local function run_case(case)
    if case.fn == false then return print('skipped - ' .. case.name .. ' (needs Tarantool 3)') end
    local problems, steps = {}, {}
    local function attempt(fn)
        local ok, err = xpcall(fn, trace)
        if not ok then table.insert(problems, '\n    ' .. err:gsub('\n', '\n    ')) end
    end
    cleanups[current()] = steps
    attempt(case.fn)
    for _, step in ipairs(steps) do attempt(step) end
    io.write(#problems == 0 and 'ok - ' or 'not ok - ', case.name, table.concat(problems), '\n')
    io.flush()
end

-- Runs the cases and exits. With `at_once`, that many run side by side in fibers.
function t.run(options)
    local workers = options and options.at_once or 1
    local function work()
        while #cases > 0 do run_case(table.remove(cases, 1)) end
        workers = workers - 1
        if workers > 0 then return end
        print('done')
        os.exit(0)
    end
    if not fiber then return work() end
    -- Tarantool fails its exit if the script is still running and a stock node has seen an error.
    for _ = 1, workers do
        fiber.create(function()
            fiber.sleep(0.01)
            work()
        end)
    end
end

return t
