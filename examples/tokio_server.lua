-- Answers one line from a client of tokio_server.rs. Globals last as long as the connection.
local commands = {}

function commands.name(new)
  name = new ~= "" and new or name
  return "hello, " .. (name or "stranger")
end

function commands.sleep(milliseconds)
  sleep(milliseconds)
  return "awake"
end

function commands.spin()
  repeat until false
end

return function(line)
  local verb, rest = line:match("^(%S*) *([^\r\n]*)")
  local command = commands[verb]
  return command and command(rest) or "commands: name [NEW], sleep MILLISECONDS, spin"
end
