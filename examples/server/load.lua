-- For wrk: sleeping requests, whose replies must hold their own id twice.
local threads, count = {}, 0
replies, wrong = 0, 0

function setup(thread)
  threads[#threads + 1] = thread
end

function request()
  count = count + 1
  return wrk.format("GET", "/sleep?seconds=0.5&id=" .. count)
end

function response(status, _, body)
  replies = replies + 1
  if status ~= 200 or not body:find("^(%d+) %1\n$") then
    wrong = wrong + 1
  end
end

function done()
  print(("checked %d wrong %d"):format(threads[1]:get("replies"), threads[1]:get("wrong")))
end
