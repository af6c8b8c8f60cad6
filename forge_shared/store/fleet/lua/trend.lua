-- Notes the load of this minute, or reads that of the last minutes.
-- arg: minutes, sample.
-- Reply, unless it took a sample: the time; how long the queue's oldest task has waited; and for
--   each minute its number, the tasks that were queued and the calls that were pending.
--#include engine/lines

-- Lines take turns, so the task that has waited longest is nearly always in one of the first.
local LINES_LOOKED_AT = 50

local minute, loads = math.floor(now / 60000), {}
for field, text in pairs(read_hash(key.trend)) do
  local number, queued, pending = tonumber(field), text:match('^(%d+) (%d+)$')
  if number > minute - arg.minutes then
    loads[number] = { number, tonumber(queued), tonumber(pending) }
  elseif arg.sample then
    call('HDEL', key.trend, field)
  end
end
local current = loads[minute] or { minute, 0, 0 }
current[2] = math.max(current[2], call('ZCOUNT', key.queue, '-inf', now))
current[3] = math.max(current[3], call('ZCARD', key.pending))
loads[minute] = current

if arg.sample then
  call('HSET', key.trend, digits(minute), digits(current[2]) .. ' ' .. digits(current[3]))
  call('PEXPIRE', key.trend, arg.minutes * 60000)
  return {}
end

-- With no worker, a task whose timer is due does not even get into a line.
local due = call('ZRANGEBYSCORE', key.queue, 0, now, 'WITHSCORES', 'LIMIT', 0, 1)
local oldest = tonumber(due[2] or now)
for _, kind in ipairs({ 'new', 'resumed' }) do
  for _, owner in ipairs(call('ZRANGE', key.lines(kind), 0, LINES_LOOKED_AT - 1)) do
    local id = call('ZRANGE', line_of(kind, owner), 0, 0)[1]
    oldest = math.min(oldest, tonumber(id and call('HGET', key.task(id), 'queued_at') or '') or now)
  end
end

local samples = {}
for _, load in pairs(loads) do samples[#samples + 1] = load end
return { now, now - oldest, samples }
