-- What a process uses, and whether that stayed flat over a run.
local ffi, fiber, fio = require('ffi'), require('fiber'), require('fio')

ffi.cdef([[
    struct mallinfo2 { size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks,
                              fordblks, keepcost; };
    struct mallinfo2 mallinfo2(void);
]])

local usage = {}

-- Each figure, and how far its median may rise. The heaps are exact, so they get little room; the
-- resident size also holds pages that the allocators have not given back.
usage.FIGURES = {
    {name = 'malloc KiB', slack = 128},
    {name = 'Lua KiB', slack = 128},
    {name = 'resident KiB', slack = 2048},
    {name = 'descriptors', slack = 0},
    {name = 'threads', slack = 0},
    {name = 'fibers', slack = 2},
    -- A voter's file rises and falls, so it has a limit: 2 MiB more than six times the state,
    -- which is under 5 MiB here.
    {name = 'file KiB', limit = 32 * 1024},
}

-- Runs in the measured process.
function usage.measure_inside()
    -- Compiled traces are a cache, and the second pass frees what finalizers let go of.
    jit.flush()
    collectgarbage()
    collectgarbage()
    local lua_kib, heap, fibers = collectgarbage('count'), ffi.C.mallinfo2(), 0
    for _ in pairs(fiber.info({backtrace = false})) do fibers = fibers + 1 end
    return {malloc = math.floor(tonumber(heap.uordblks + heap.hblkhd) / 1024),
            lua = math.floor(lua_kib), fibers = fibers}
end

-- The size of a voter's file, and 0 for any other member.
function usage.file_kib(process)
    local stat = fio.stat(process.dir .. '/default.election')
    return stat and math.floor(stat.size / 1024) or 0
end

-- Measures a child process, in the order of `FIGURES`.
function usage.measure(process)
    local inside = process:call(function() return require('soak.usage').measure_inside() end)
    local proc = '/proc/' .. process.pid
    local file = assert(io.open(proc .. '/status'))
    local resident = tonumber(file:read('*a'):match('RssAnon:%s*(%d+)'))
    file:close()
    return {inside.malloc, inside.lua, resident, #fio.listdir(proc .. '/fd'),
            #fio.listdir(proc .. '/task'), inside.fibers, usage.file_kib(process)}
end

local function median_of_quarter(samples, figure, quarter)
    local values, length = {}, math.floor(#samples / 4)
    for i = 1, length do values[i] = samples[(quarter - 1) * length + i][figure] end
    table.sort(values)
    return values[math.ceil(length / 2)]
end

local function highest(samples, figure)
    local value = 0
    for _, sample in ipairs(samples) do value = math.max(value, sample[figure]) end
    return value
end

-- Compares the last quarter of a member's samples with the second; in the first, caches fill.
-- Returns a cell of text for each figure, and the names of those that grew.
function usage.judge(samples)
    local cells, grown = {}, {}
    for i, figure in ipairs(usage.FIGURES) do
        local before, after = median_of_quarter(samples, i, 2), median_of_quarter(samples, i, 4)
        local peak = figure.limit and highest(samples, i)
        cells[i] = peak and 'at most ' .. peak or ('%d -> %d'):format(before, after)
        if (peak or after) > (figure.limit or before + figure.slack) then
            table.insert(grown, figure.name)
        end
    end
    return cells, grown
end

return usage
