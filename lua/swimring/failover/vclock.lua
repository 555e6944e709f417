-- Vector clocks as they travel. The ids are strings, since a table with holes is no MessagePack
-- map.

---@alias swimring.failover.Vclock table<string, number>

local vclock = {}

---What this instance has written. Component 0 counts local rows, which are not replicated.
---@return swimring.failover.Vclock
function vclock.own()
    local own = {}
    for id, lsn in pairs(box.info.vclock) do
        if id ~= 0 then own[tostring(id)] = tonumber(lsn) end
    end
    return own
end

---How many rows of `b` are missing from `a`.
---@return number
function vclock.missing(a, b)
    local count = 0
    for id, lsn in pairs(b) do count = count + math.max(lsn - (a[id] or 0), 0) end
    return count
end

---Whether `a` has every row of `b`.
---@return boolean
function vclock.covers(a, b) return vclock.missing(a, b) == 0 end

---The rows that either has.
---@return swimring.failover.Vclock
function vclock.union(a, b)
    local union = {}
    for id, lsn in pairs(a) do union[id] = lsn end
    for id, lsn in pairs(b) do union[id] = math.max(lsn, union[id] or 0) end
    return union
end

return vclock
