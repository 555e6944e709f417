-- Feeds the figures of `s:stats()` to Tarantool's `metrics` module. See docs/tarantool.md.
local ffi = require('ffi')
local args, health = require('swimring.args'), require('swimring.health')
local instance = require('swimring.instance')

local collector = {}

-- Weak, so that watching an instance does not keep it running.
local watched = setmetatable({}, {__mode = 'v'})

-- The labels of each series that the last collection set, and the collector that it is in.
local exported = {}

local function export(node_name, name, value, row)
    local metrics, labels = require('metrics'), {node = node_name}
    if row.label ~= nil then labels[ffi.string(row.label_name)] = ffi.string(row.label) end
    local help = ('The figure %s of a swimring node'):format(name)
    if row.is_counter then
        exported[labels] = metrics.counter(('swimring_%s_total'):format(name), help)
        exported[labels]:inc(value, labels)
    else
        exported[labels] = metrics.gauge('swimring_' .. name, help)
        exported[labels]:set(value, labels)
    end
end

-- Starts afresh each time: a counter can only be added to, and series end with their subjects.
local function collect()
    for labels, series in pairs(exported) do series:remove(labels) end
    exported = {}
    for node_name, node in pairs(watched) do
        if node.handle then
            health.each_stat(node, function(...) export(node_name, ...) end)
        end
    end
end

---Exports the figures of `s` until it ends, or until another instance is watched under its name.
---@param s swimring.Instance
---@param name? string the value of the label `node`; 'default'
function collector.watch(s, name)
    local where = 'swimring.metrics.watch'
    local node = instance.check(s, where)
    name = args.text(name == nil and 'default' or name, where, 'name')
    -- Not every exporter escapes label values.
    if not name:find('^[%w_.-]+$') then
        args.raise(where, "name must consist of letters, digits, '_', '.' and '-'")
    end
    require('metrics').register_callback(collect)
    watched[name] = node
end

-- A second copy, loaded by a code reloader, would add to the same counters.
package.preload['swimring.metrics'] = function() return collector end

return collector
