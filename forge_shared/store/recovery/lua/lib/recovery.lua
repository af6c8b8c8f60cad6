-- The start of a recovery, after Redis has gone back in time.
--#include engine/audit
--#include redis/memory

local UNFINISHED = { 'submitted', 'working', 'deferred', 'auth-required', 'input-required' }
local AT_ONCE = 1000

-- Holds every node back, and lists the tasks for `doubt` at one instant, since they keep moving
-- between the indexes. `event` is an audit event. Returns how many there are.
local function begin_recovery(event, not_before)
  go_on_if_full()
  write('DEL', key.doubted)
  local count = 0
  for _, state in ipairs(UNFINISHED) do
    local ids = call('ZRANGE', key.tasks(state), 0, -1)
    for first = 1, #ids, AT_ONCE do
      count = write('RPUSH', key.doubted, unpack(ids, first, math.min(first + AT_ONCE - 1, #ids)))
    end
  end
  local last = math.max(tonumber(call('HGET', key.history, 'restored_at') or 0), not_before)
  write('HSET', key.history, 'recovering', '1', 'restored_at', digits(math.max(now, last + 1)))
  write('HINCRBY', key.history, 'count', 1)
  history = nil
  audit(event, nil, cjson.encode({ tasks = count }))
  return count
end
