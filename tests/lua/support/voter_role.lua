-- A role that depends on swimring's, and votes with a lease that no test can wait out.
local fiber, log = require('fiber'), require('log')

local role = {dependencies = {'swimring.role'}, validate = function() end}

function role.apply(options)
    role.election = role.election or assert(require('swimring.role').instance():election({
        voters = options.voters, state_dir = 'state', lease = 100, preempt_after = false,
    }))
end

function role.stop()
    fiber.sleep(0.05)
    log.warn('the voter stops, and leads: %s', role.election:is_leader())
end

return role
