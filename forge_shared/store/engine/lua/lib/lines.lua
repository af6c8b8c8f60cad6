-- Who gets the next free slot. Each caller has a line of `resumed` tasks and a line of `new` ones.
-- Among lines of one kind, the one that was served longest ago is next.

-- A line that has not been served for this long is a quiet caller's.
local QUIET_MS = 60000
-- A quiet line's rank is its arrival in milliseconds. A served one's is in microseconds.
local SERVED = now * 100

local function line_of(kind, owner)
  return key.line(kind .. ':' .. owner)
end

-- By the start of the turn; within a millisecond, by arrival.
local function join_line(task)
  local kind = task.state == 'submitted' and 'new' or 'resumed'
  local line, place = line_of(kind, task.owner), tonumber(task.turn_at) * 1000
  local before = call('ZREVRANGEBYSCORE', line, digits(place + 999), digits(place),
    'WITHSCORES', 'LIMIT', '0', '1')
  if write('ZADD', line, 'NX', digits(before[2] and before[2] + 1 or place), task.id) == 1 then
    task.queued_at = digits(now)
    write('HSET', key.task(task.id), 'queued_at', task.queued_at)
  end
  if not before[2] then
    local rank = call('GET', key.served(kind .. ':' .. task.owner)) or digits(now)
    write('ZADD', key.lines(kind), 'NX', rank, task.owner)
  end
end

local function leave_lines(task)
  if task.queued_at == '' then return end
  for _, kind in ipairs({ 'resumed', 'new' }) do
    local line = line_of(kind, task.owner)
    if write('ZREM', line, task.id) == 1 and call('EXISTS', line) == 0 then
      write('ZREM', key.lines(kind), task.owner)
    end
  end
end

-- The kind and the owner of the line to serve, and whether it is the only line; or nothing if no
-- task waits. Resumed work goes first, but a backlog of it does not keep a quiet caller's first
-- task waiting.
local function next_line()
  local resumed = call('ZRANGE', key.lines('resumed'), '0', '1', 'WITHSCORES')
  local new = call('ZRANGE', key.lines('new'), '0', '1', 'WITHSCORES')
  local is_only = #resumed + #new == 2
  if resumed[1] and tonumber(resumed[2]) < SERVED then return 'resumed', resumed[1], is_only end
  if new[1] and (not resumed[1] or tonumber(new[2]) < SERVED) then return 'new', new[1], is_only end
  return resumed[1] and 'resumed', resumed[1], is_only
end

-- Takes up to `count` tasks from the front of a line, and sends the line to the back. Also says
-- whether any are left in it.
local function serve_line(kind, owner, count)
  local line, lines = line_of(kind, owner), key.lines(kind)
  local ids = call('ZRANGE', line, '0', digits(count))
  local has_more = #ids > count
  ids[count + 1] = nil
  local last = call('ZRANGE', lines, '-1', '-1', 'WITHSCORES')
  local rank = digits(math.max(now * 1000, tonumber(last[2]) + 1))
  write('SET', key.served(kind .. ':' .. owner), rank, 'PX', digits(QUIET_MS))
  if ids[1] then write('ZREM', line, unpack(ids)) end
  if has_more then write('ZADD', lines, rank, owner) else write('ZREM', lines, owner) end
  return ids, has_more
end
