-- Stops a role when Tarantool exits, which Tarantool does by itself only from 3.4.
local host = require('swimring.host')

local shutdown = {}

-- The roles in the config's order, and their modules by name.
local names, modules = {}, {}
local has_trigger = false

local function tarantool_stops_roles()
    local major, minor = _TARANTOOL:match('^(%d+)%.(%d+)')
    return tonumber(major) > 3 or tonumber(major) == 3 and tonumber(minor) >= 4
end

local function depends_on(role, name)
    for _, dependency in ipairs(type(role) == 'table' and role.dependencies or {}) do
        if dependency == name then return true end
    end
end

-- They must end a leader's work before the lead is handed over.
local function stop_dependents(name, stopped)
    for i = #names, 1, -1 do
        local role = modules[names[i]]
        if not stopped[names[i]] and depends_on(role, name) then
            stopped[names[i]] = true
            stop_dependents(names[i], stopped)
            local ok, err = pcall(role.stop)
            if not ok then host.log.error(('Error stopping role %s: %s'):format(names[i], err)) end
        end
    end
end

-- As in Tarantool, a running role keeps its module though `package.loaded` is cleared.
local function note_roles()
    local earlier = modules
    names, modules = require('config'):get('roles', {instance = box.info.name}) or {}, {}
    for _, name in ipairs(names) do modules[name] = earlier[name] or package.loaded[name] end
end

---Has the role stopped at exit, after the roles that depend on it. Call it at each `apply`.
---@param name string
---@param role {stop: fun(), instance: fun(): swimring.Instance?}
function shutdown.stop_at_exit(name, role)
    -- Triggers run side by side, so a second one would stop the role under its dependents.
    if tarantool_stops_roles() then return end
    note_roles()
    if has_trigger then return end
    has_trigger = true
    box.ctl.on_shutdown(function()
        if not role.instance() then return end
        stop_dependents(name, {})
        role.stop()
    end)
end

return shutdown
