-- The override, under a mock of the loader that Tarantool documents from 2.11: `override.NAME` on
-- the search path comes before the built-in module.
local t = require('support.test')

local built_in = require('swim')

local function require_swim()
    local path = package.search('override.swim')
    return path and dofile(path) or built_in
end

t.case('the module alone overrides nothing', function() assert(require_swim() == built_in) end)

t.case('with the override on the path, swim is swimring', function()
    package.path = 'packaging/?.lua;' .. package.path
    assert(require_swim() == require('swimring'))
end)

t.run()
