-- Draws the ratios of the first table of a page, on a logarithmic scale.
-- Usage: luajit bench/src/chart.lua <docs/benchmarks.md >docs/benchmarks.svg
local LEFT, DECADE, ROW, TOP = 330, 170, 24, 44

---@type {name: string, ratio: number}[]
local rows = {}
for line in io.read('*a'):match('\n(|.-)\n\n'):gmatch('[^\n]+') do
    local name, ratio = line:match('^| ([^|]+) |[^|]+|[^|]+| ([%d.]+) |')
    rows[#rows + 1] = name and {name = name:gsub('`', ''), ratio = tonumber(ratio)} or nil
end

---@param ratio number
---@return number
local function x_of(ratio) return LEFT + DECADE * math.log10(ratio) end

---@param element string
local function draw(element, ...) print(element:format(...)) end

local bottom = TOP + ROW * #rows
draw('<svg xmlns="http://www.w3.org/2000/svg" width="760" height="%d" font-family="sans-serif" '
     .. 'font-size="13">', bottom + 28)
draw('<rect width="100%%" height="100%%" fill="white"/>')
draw('<text x="%d" y="24" font-weight="bold">Times better than Tarantool\'s swim</text>', LEFT)
for _, mark in ipairs({1, 2, 10, 100}) do
    draw('<path d="M%.0f %d V%d" stroke="#ccc"/>', x_of(mark), TOP - 6, bottom)
    draw('<text x="%.0f" y="%d" text-anchor="middle">%d</text>', x_of(mark), bottom + 16, mark)
end
for place, row in ipairs(rows) do
    local y, x = TOP + ROW * (place - 1), x_of(row.ratio)
    draw('<text x="%d" y="%d" text-anchor="end">%s</text>', LEFT - 8, y + 13, row.name)
    draw('<path d="M%d %d H%.0f" stroke="#2b6cb0" stroke-width="16"/>', LEFT, y + 8, x)
    draw('<text x="%.0f" y="%d">%g</text>', x + 6, y + 13, row.ratio)
end
draw('</svg>')
