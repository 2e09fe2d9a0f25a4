-- For wrk with one thread: posts $BODY, and ends with a line of successes, answers and microseconds.
wrk.method = "POST"
wrk.body = os.getenv("BODY")
wrk.headers["Content-Type"] = "application/json"

local only_thread
successes = 0

function setup(thread)
  only_thread = thread
end

function response(status, headers, body)
  if status == 200 and body:find('"status":"SUCCESS"', 1, true) then
    successes = successes + 1
  end
end

function done(summary)
  io.write(string.format("%d %d %d\n", only_thread:get("successes"), summary.requests, summary.duration))
end
