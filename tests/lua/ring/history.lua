-- Checks what the workers of history_test.lua wrote down. All times are on one monotonic clock.
local history = {}

local FIELDS = {
    ticket = {'number', 'count', 'called', 'returned'},
    grant = {'number', 'called', 'returned', 'valid_until'},
    unlock = {'number', 'at'},
    jump = {'to'},
    loss = {'from', 'to'},
    kill = {'from', 'to'},
}

-- Returns a list of entries for each kind.
function history.parse(lines)
    local entries = {}
    for kind in pairs(FIELDS) do entries[kind] = {} end
    for line in lines do
        local words = line:gmatch('%S+')
        local kind, entry = words(), {line = line}
        for _, field in ipairs(FIELDS[kind]) do entry[field] = assert(tonumber((words())), line) end
        table.insert(entries[kind], entry)
    end
    return entries
end

local function fail(what, a, b) error(('%s: "%s" and "%s"'):format(what, a.line, b.line), 0) end

local function check_rising(calls)
    table.sort(calls, function(a, b) return a.number < b.number end)
    local latest = calls[1]
    for i = 2, #calls do
        local before, call = calls[i - 1], calls[i]
        if call.number < before.number + (before.count or 1) then
            fail('a number was repeated', before, call)
        end
        if call.returned < latest.called then fail('a number fell', latest, call) end
        if call.called > latest.called then latest = call end
    end
end

local function check_exclusion(grants, unlocks)
    local unlocked, holder, held_until = {}, nil, 0
    for _, unlock in ipairs(unlocks) do unlocked[unlock.number] = unlock.at end
    for _, grant in ipairs(grants) do
        local finish = math.min(grant.valid_until, unlocked[grant.number] or math.huge)
        -- A process that was paused inside `lock` may come back with a grant that has lapsed.
        if grant.returned < finish then
            if grant.returned < held_until then fail('two grants overlap', holder, grant) end
            holder, held_until = grant, finish
        end
    end
end

local function any_between(faults, from, to)
    for _, fault in ipairs(faults) do
        if fault.from <= to and from <= fault.to then return true end
    end
end

local function check_gaps(entries)
    local reported, gaps = {}, 0
    for _, jump in ipairs(entries.jump) do reported[jump.to] = true end
    local before = {number = 0, count = 0, called = 0, line = 'the start'}
    for _, call in ipairs(entries.ticket) do
        if call.number > before.number + before.count then
            gaps = gaps + 1
            -- A killed process may have taken a ticket, or heard of a jump, and not noted it.
            if not any_between(entries.kill, before.called, call.returned) then
                if not any_between(entries.loss, before.called, call.returned) then
                    fail('a gap without a loss', before, call)
                end
                if not reported[call.number] then fail('a gap was not reported', before, call) end
            end
        end
        before = call
    end
    return gaps
end

-- Raises on a broken promise; returns the number of gaps.
function history.check(entries)
    check_rising(entries.ticket)
    check_rising(entries.grant)
    check_exclusion(entries.grant, entries.unlock)
    return check_gaps(entries)
end

return history
