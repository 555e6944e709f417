-- A mock of what the role reads in Tarantool 3: `config:instances()`, `config:get()`, `box.info`.
-- Returns a function that makes this process the instance `me` of a cluster.
return function(instances, info)
    info.name = 'me'
    rawset(box, 'info', info)
    package.loaded.config = {
        instances = function()
            local all = {}
            for name in pairs(instances) do all[name] = {instance_name = name} end
            return all
        end,
        get = function(_, path, options)
            local value = instances[options.instance]
            for field in path:gmatch('[^.]+') do value = value and value[field] end
            return value
        end,
    }
end
