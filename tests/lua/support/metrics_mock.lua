-- A mock of the documented interface of Tarantool's `metrics` module, which 2.6 does not have.
local metrics = {}
local collectors, callbacks = {}, {}

local function key_of(labels)
    local parts = {}
    for name, value in pairs(labels) do table.insert(parts, ('%s=%q'):format(name, value)) end
    table.sort(parts)
    return table.concat(parts, ',')
end

local function remove(self, labels) self.series[key_of(labels)] = nil end

local function set(self, value, labels)
    assert(type(value) == 'number')
    self.series[key_of(labels)] = {metric_name = self.name, label_pairs = labels, value = value}
end

local Counter, Gauge = {remove = remove}, {remove = remove, set = set}

function Counter:inc(amount, labels)
    assert(amount >= 0, 'Counter increment should not be negative')
    local old = self.series[key_of(labels)]
    set(self, (old and old.value or 0) + amount, labels)
end

local function finder(kind)
    return function(name, help)
        assert(name:find('^[%a_][%w_]*$') and type(help) == 'string')
        collectors[name] = collectors[name] or
            setmetatable({name = name, series = {}}, {__index = kind})
        assert(getmetatable(collectors[name]).__index == kind, name .. ' has another kind')
        return collectors[name]
    end
end

metrics.counter, metrics.gauge = finder(Counter), finder(Gauge)

function metrics.register_callback(callback) callbacks[callback] = true end

function metrics.collect()
    for callback in pairs(callbacks) do callback() end
    local all = {}
    for _, collector in pairs(collectors) do
        for _, series in pairs(collector.series) do table.insert(all, series) end
    end
    return all
end

return metrics
