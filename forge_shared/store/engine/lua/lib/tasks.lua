-- A task's hash, its indexes, its updates and its arq job, changed together.
-- arg: retention_ms, max_events.
--#include engine/audit
--#include engine/lines
--#include redis/budget

local ENDED = { completed = true, failed = true, canceled = true }
local MAX_WAKE_TOKENS = 64
-- The score of a job that waits only for a slot. It is below every timer, so it hides none.
local IN_LINE = -1
local TRIM_EVERY_MS = 1000

local function load_task(id)
  local task = read_hash(key.task(id))
  task.id = id
  return task.state and task or nil
end

local stamp
-- Names the policy in force.
local function policy_stamp()
  stamp = stamp or call('HGET', key.policy, 'stamp') or ''
  return stamp
end

-- Lists an id in an index whose entries last as long as ended tasks do.
local function retain(index, id, at)
  write('ZADD', index, digits(at or now), id)
  local left_ms = call('PTTL', index)
  if left_ms >= arg.retention_ms and left_ms <= arg.retention_ms + TRIM_EVERY_MS then return end
  write('ZREMRANGEBYSCORE', index, '-inf', now - arg.retention_ms)
  write('PEXPIRE', index, arg.retention_ms + TRIM_EVERY_MS)
end

-- Adds to the task's updates or transcript, and gives the position. `size` is what both would cost
-- a reader, so that a small task is read with one command. Format 1 kept none.
local function append(task, list, item)
  if task.size then
    task.size = digits(task.size + #item + ITEM_BYTES)
    write('HSET', key.task(task.id), 'size', task.size)
  end
  return write('RPUSH', list(task.id), item) - 1
end

-- Leaves word for each named adapter. Entries go when they are delivered; if an adapter never
-- runs, they go once their task is gone.
local function notify(adapters, topic, task, deferral_id)
  for _, adapter in ipairs(words(adapters)) do
    local outbox, id = key.due(adapter), digits(now) .. '-' .. ARGV[3] .. '-' .. ARGV[4]
    local entry = { id = id, task_id = task.id, topic = topic, deferral_id = deferral_id or '' }
    write('ZADD', outbox, now, cjson.encode(entry))
    call('PUBLISH', key.changed, 'due ' .. outbox)
    local stale = call('ZRANGEBYSCORE', outbox, '-inf', now - arg.retention_ms, 'LIMIT', 0, 2)
    for _, old in ipairs(stale) do
      if call('EXISTS', key.task(cjson.decode(old).task_id)) == 0 then write('ZREM', outbox, old) end
    end
  end
end

-- `detail` is an UpdateDetail as JSON.
local function add_update(task, detail, deferral_id)
  local update = '{"at":' .. digits(now) .. ',"state":"' .. task.state .. '"'
  if deferral_id then update = update .. ',"deferral_id":"' .. deferral_id .. '"' end
  if detail then update = update .. ',"detail":' .. detail end
  task.updated = true
  return append(task, key.updates, update .. '}')
end

local function list_in_state(task)
  if task.listed_as then write('ZREM', key.tasks(task.listed_as), task.id) end
  task.listed_as = nil
  if ENDED[task.state] then
    write('ZREM', key.open(task.owner), task.id)
    retain(key.tasks(task.state), task.id)
    retain(key.ended(task.owner), task.id)
  else
    write('ZADD', key.tasks(task.state), digits(now), task.id)
    write('ZADD', key.open(task.owner), digits(now), task.id)
  end
end

-- The only place where a task's state changes. Returns the position of the update.
-- A task that `is_ending` in this script is listed only in the state in which it ends.
local function move(task, state, detail, deferral_id)
  task.listed_as, task.state = task.listed_as or task.state, state
  write('HSET', key.task(task.id), 'state', state, 'updated_at', digits(now))
  write('XADD', key.events, 'MAXLEN', '~', digits(arg.max_events), '*',
    'task_id', task.id, 'state', state, 'deferral_id', task.deferral_id or '')
  if ENDED[state] or not task.is_ending then list_in_state(task) end
  return add_update(task, detail, deferral_id)
end

-- Rings API nodes, once for all that a script changed.
local function announce(task)
  if task.updated then call('PUBLISH', key.changed, task.state .. ' ' .. task.id) end
end

local function ring_holder(task, news)
  if not task.holder then return end
  local ring = task.state .. ' ' .. task.id
  call('PUBLISH', key.worker(task.holder), news and ring .. '\n' .. news or ring)
end

-- The job's score is the task's only timer: a lease's end, or the next timer of its wait.
local function schedule(task_id, at)
  write('ZADD', key.queue, digits(at), key.job_id(task_id))
end

-- Puts a task in line for a worker, and wakes one.
local function schedule_now(task)
  schedule(task.id, IN_LINE)
  join_line(task)
  if write('LPUSH', key.wake, '1') > MAX_WAKE_TOKENS then
    write('LTRIM', key.wake, 0, MAX_WAKE_TOKENS - 1)
  end
end

-- After this, every write of the task's holder is refused.
local function drop_holder(task)
  task.holder = nil
  write('HDEL', key.task(task.id), 'holder')
  write('DEL', key.job_tries(task.id))
end

local function forget_setting_aside(task)
  if not task.aside then return end
  write('HDEL', key.task(task.id), 'aside', 'aside_at')
  write('SREM', key.aside, task.id)
end

local function forget_freezing(task)
  if not task.frozen then return end
  write('HDEL', key.task(task.id), 'frozen')
  write('ZREM', key.frozen, task.id)
end

-- `events` are the two audit events that close a turn.
local function end_turn(task, state, detail, events)
  task.holder = nil
  forget_setting_aside(task)
  forget_freezing(task)
  move(task, state, detail)
  notify(task.watchers, 'task_ended', task)
  audit(events[1], task)
  audit(events[2], task, nil, now - tonumber(task.turn_at))
  write('ZREM', key.queue, key.job_id(task.id))
  leave_lines(task)
  write('DEL', key.job(task.id), key.job_tries(task.id))
  write('HDEL', key.task(task.id), 'holder', 'crashes', 'answer', 'doubted')
  for _, name in ipairs({ key.task, key.updates, key.transcript }) do
    write('PEXPIRE', name(task.id), digits(arg.retention_ms))
  end
  if task.answer then write('PEXPIRE', key.answer(task.answer), arg.retention_ms) end
  announce(task)
end
