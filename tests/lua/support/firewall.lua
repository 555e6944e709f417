-- Drops packets inside the test's own network namespace.
local fiber, popen = require('fiber'), require('popen')

local firewall = {}
local last_table = 0

local function nft(script)
    local process = assert(popen.shell(("nft '%s'"):format(script)))
    -- `wait` looks only ten times a second, and benchmarks start their clocks after this.
    while process.status.state == 'alive' do fiber.sleep(0.001) end
    assert(process.status.exit_code == 0, 'nft failed')
    process:close()
end

-- Drops arriving packets that fit any of these nftables matches; returns a function that undoes it.
function firewall.drop(...)
    last_table = last_table + 1
    local name = 'inet test' .. last_table
    local script = ('add table %s; add chain %s input { type filter hook input priority 0; }')
        :format(name, name)
    for _, match in ipairs({...}) do
        script = ('%s; add rule %s input %s drop'):format(script, name, match)
    end
    nft(script)
    return function() nft('delete table ' .. name) end
end

-- Cuts the link between two addresses or subnets, both ways.
function firewall.cut(a, b)
    local match = 'ip saddr %s ip daddr %s'
    return firewall.drop(match:format(a, b), match:format(b, a))
end

return firewall
