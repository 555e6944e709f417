-- What the workers write down, and how the checkers read it. Each process has a file of its own,
-- with one line of JSON for each write, so a kill can cut only the last line short.
local fio, json = require('fio'), require('json').new()

-- Times are seconds on the monotonic clock, which all processes share.
json.cfg({encode_number_precision = 17})

local records = {}

---@class Recorder
local Recorder = {}
Recorder.__index = Recorder

---@param run string names this process among all of the test
---@return Recorder
function records.open(dir, run)
    local file = assert(io.open(('%s/%s.jsonl'):format(dir, run), 'w'))
    return setmetatable({file = file, run = run, count = 0}, Recorder)
end

function Recorder:write(line)
    assert(self.file:write(json.encode(line), '\n'))
    assert(self.file:flush())
end

---Writes a new record, which gets this process's `run`, a rising `serial` and an `id` of both.
---@return string id
function Recorder:add(kind, record)
    self.count = self.count + 1
    record.kind, record.run, record.serial = kind, self.run, self.count
    record.id = self.run .. '.' .. self.count
    self:write({'add', record.id, record})
    return record.id
end

---Sets fields of a record.
function Recorder:update(id, fields) self:write({'update', id, fields}) end

---Adds to a record's array.
function Recorder:append(id, item) self:write({'append', id, item}) end

local function read_file(path, by_kind)
    local file, by_id = assert(io.open(path)), {}
    for line in file:read('*a'):gmatch('([^\n]*)\n') do
        local action, id, value = unpack((json.decode(line)))
        if action == 'add' then
            by_id[id] = value
            table.insert(by_kind[value.kind], value)
        elseif action == 'append' then
            table.insert(by_id[id], value)
        else
            for name, field in pairs(value) do by_id[id][name] = field end
        end
    end
    file:close()
end

---@return table<string, table[]> records a list for each kind, which may be empty
function records.read(dir)
    local by_kind = setmetatable({}, {__index = function(lists, kind)
        lists[kind] = {}
        return lists[kind]
    end})
    for _, path in ipairs(fio.glob(dir .. '/*.jsonl')) do read_file(path, by_kind) end
    return by_kind
end

---Whether a write's error says that it was not applied.
function records.is_refused(call) return call.error ~= nil and call.error ~= 'Unconfirmed' end

---Raises for a broken promise, and shows the records that break it.
function records.fail(what, ...)
    local lines = {what}
    for _, record in ipairs({...}) do
        local fields = {}
        for name, field in pairs(record) do
            if type(name) == 'string' then fields[name] = field end
        end
        table.insert(lines, json.encode(next(fields) and fields or record):sub(1, 400))
    end
    error(table.concat(lines, '\n'), 0)
end

---Sorts calls by a field, and checks that none had returned before an earlier one was called.
function records.check_real_time_order(calls, field)
    table.sort(calls, function(a, b) return a[field] < b[field] end)
    local latest = calls[1]
    for _, call in ipairs(calls) do
        if call.returned and not call.error and call.returned < latest.called and
           call[field] > latest[field] then
            records.fail(('a later call got a lower %s'):format(field), call, latest)
        end
        if call.called > latest.called then latest = call end
    end
end

return records
