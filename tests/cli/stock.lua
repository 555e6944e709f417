-- A cluster of Tarantool's own members: stock.lua COUNT PADDING [KEY]
-- It prints its address once all know each other, and then the sizes of all tables at each change.
local fiber, swim, uuid = require('fiber'), require('swim'), require('uuid')
local count, padding, key = tonumber(arg[1]), tonumber(arg[2]), arg[3]
io.stdout:setvbuf('line')

local nodes = {}
for i = 1, count do
    local node = swim.new()
    assert(node:set_codec(key and {algo = 'aes128', key = key} or {algo = 'none'}))
    assert(node:cfg({uuid = uuid.new(), uri = 0, heartbeat_rate = 0.05}))
    assert(node:set_payload({shard = i, padding = string.rep('x', padding)}))
    nodes[i] = node
end
for i, node in ipairs(nodes) do
    for j = 1, i - 1 do assert(node:probe_member(nodes[j]:self():uri())) end
    fiber.sleep(0.01)
end

local is_ready, last
while true do
    local total = 0
    for _, node in ipairs(nodes) do total = total + node:size() end
    if not is_ready and total == count * count then
        is_ready = true
        print('ready at ' .. nodes[1]:self():uri())
    end
    if is_ready and total ~= last then print('strangers ' .. total - count * count) end
    last = total
    fiber.sleep(0.005)
end
