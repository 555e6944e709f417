-- Calls from a test to its child process, one line each way.
local digest, msgpack, socket = require('digest'), require('msgpack'), require('socket')

local line = {}

function line.encode(value)
    return digest.base64_encode(msgpack.encode(value), {nowrap = true}) .. '\n'
end

function line.decode(text) return (msgpack.decode(digest.base64_decode(text))) end

-- The child's main loop. It ends with its parent.
function line.serve()
    while true do
        socket.iowait(0, 'R')
        local request = line.decode(io.read() or os.exit(0))
        local ok, result = pcall(loadstring(request[1]), unpack(request, 2))
        if not ok then result = tostring(result) end
        io.write(line.encode({ok = ok, result = result}))
        io.flush()
    end
end

return line
