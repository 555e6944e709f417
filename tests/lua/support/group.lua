-- The members of one election, all in this process.
local fio = require('fio')
local nodes, t = require('support.nodes'), require('support.test')

-- By default member 1 is the only voter, and the lease is too long for any load to make it lapse.
return function(count, lease, voter_count, options)
    local all, voters, dir = {}, {}, fio.tempdir()
    t.defer(function() fio.rmtree(dir) end)
    for i = 1, count do
        local s = nodes.lively({seeds = all[1] and all[1].s.cfg.uri})
        all[i] = {s = s, uuid = s.cfg.uuid}
        voters[i] = i <= (voter_count or 1) and s.cfg.uuid or nil
    end
    for i, member in ipairs(all) do
        member.e = assert(member.s:election(nodes.merge({
            voters = voters, state_dir = voters[i] and dir .. '/' .. i, lease = lease or 3,
        }, options)))
    end
    return all
end
