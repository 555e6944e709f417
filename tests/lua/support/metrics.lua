-- Returns a function that gives swimring's series, as Prometheus names them, and their values.
if not require('support.test').IS_TARANTOOL_3 then
    package.loaded.metrics = require('support.metrics_mock')
end

return function()
    local all = {}
    for _, series in ipairs(require('metrics').collect({invoke_callbacks = true})) do
        local labels = {}
        for key, value in pairs(series.label_pairs) do
            table.insert(labels, ('%s=%q'):format(key, value))
        end
        table.sort(labels)
        if series.metric_name:startswith('swimring_') then
            all[('%s{%s}'):format(series.metric_name, table.concat(labels, ','))] = series.value
        end
    end
    return all
end
