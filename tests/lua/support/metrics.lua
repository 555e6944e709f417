-- A mock of the documented interface of Tarantool's `metrics` module, which 2.6 does not have.
local metrics = {}
local collectors, callbacks = {}, {}

local function series_name(name, labels)
    local parts = {}
    for key, value in pairs(labels or {}) do table.insert(parts, ('%s=%q'):format(key, value)) end
    table.sort(parts)
    return ('%s{%s}'):format(name, table.concat(parts, ','))
end

local function remove(self, labels) self.values[series_name(self.name, labels)] = nil end

local Counter, Gauge = {remove = remove}, {remove = remove}

function Counter:inc(amount, labels)
    assert(type(amount) == 'number' and amount >= 0, 'Counter increment should not be negative')
    local name = series_name(self.name, labels)
    self.values[name] = (self.values[name] or 0) + amount
end

function Gauge:set(value, labels)
    assert(type(value) == 'number')
    self.values[series_name(self.name, labels)] = value
end

local function finder(kind)
    return function(name, help)
        assert(name:find('^[%a_][%w_]*$') and type(help) == 'string')
        collectors[name] = collectors[name] or
            setmetatable({name = name, values = {}}, {__index = kind})
        assert(getmetatable(collectors[name]).__index == kind, name .. ' has another kind')
        return collectors[name]
    end
end

metrics.counter, metrics.gauge = finder(Counter), finder(Gauge)

function metrics.register_callback(callback) callbacks[callback] = true end

package.loaded.metrics = metrics

-- What an exporter would show: each series, as Prometheus names it, and its value.
return function()
    for callback in pairs(callbacks) do callback() end
    local all = {}
    for _, collector in pairs(collectors) do
        for name, value in pairs(collector.values) do all[name] = value end
    end
    return all
end
