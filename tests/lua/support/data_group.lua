-- Two members of an election in this process, for both hosts. The first is the only voter.
local nodes, t = require('support.nodes'), require('support.test')

---@return swimring.Election voter
---@return swimring.Election follower
---@return swimring.Instance[] instances
return function()
    local first = nodes.lively()
    local second = nodes.lively({seeds = first.cfg.uri})
    local dir = os.tmpname()
    os.remove(dir)
    t.defer(function() os.execute('rm -rf ' .. dir) end)
    local options = {voters = {first.cfg.uuid}, lease = 3}
    local voter = assert(first:election(nodes.merge(options, {state_dir = dir})))
    return voter, assert(second:election(options)), {first, second}
end
