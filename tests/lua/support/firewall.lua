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
        script = ('%s; add rule %s input %s counter drop'):format(script, name, match)
    end
    nft(script)
    return function() nft('delete table ' .. name) end
end

local LINK = 'ip saddr %s ip daddr %s'

-- Cuts the link between two addresses or subnets, both ways.
function firewall.cut(a, b) return firewall.drop(LINK:format(a, b), LINK:format(b, a)) end

function firewall.cut_one_way(from, to) return firewall.drop(LINK:format(from, to)) end

-- How many packets the rules that are in force have dropped.
function firewall.count_dropped()
    local listing, count = assert(io.popen('nft list ruleset')), 0
    for packets in listing:read('*a'):gmatch('counter packets (%d+)') do count = count + packets end
    listing:close()
    return count
end

return firewall
