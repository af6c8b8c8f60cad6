-- Acts on the timers that are due, which takes no slot. Then gives a worker up to `count` of the
-- tasks that are in line, each with a new epoch and a lease.
-- arg: worker, count, lease_ms, max_bytes; optionally horizon, past which timers and leases are left alone.
-- Reply: the time; the milliseconds until the next timer (-1 if there is none); 1 if tasks are
--   still in line; then for each task its id, its hash, the time, the stamp of the policy in force,
--   its transcript and the deferrals of its current step if there is room, and its arq job.
--#include engine/waits
--#include engine/describe

-- Keeps one run short. The reply tells the worker to come straight back for more.
local AT_ONCE = 100

local function active_task(id)
  local task = load_task(id)
  if task and not ENDED[task.state] then return task end
  -- Only a change made by hand leaves such a job.
  write('ZREM', key.queue, key.job_id(id))
  write('DEL', key.job(id))
end

-- Parks a task that only has to wait on. Only a worker can look for a token, or try a new policy.
local function needs_worker(task)
  local next_at = tend_wait(task)
  if not next_at or task.side == 'consent' or task.look_now then return true end
  park(task, next_at)
  return false
end

local function run_due_timers()
  local upto = digits(math.min(now, arg.horizon or now))
  for _, job_id in ipairs(call('ZRANGEBYSCORE', key.queue, '0', upto, 'LIMIT', 0, AT_ONCE)) do
    local task = active_task(job_id:sub(#key.job_id('') + 1))
    if task then
      if needs_worker(task) then line_up(task) end
      announce(task)
    end
  end
end

-- While its task was in line, a holder that had seemed dead may have renewed its lease.
local function is_free(task)
  return not task.holder or tonumber(call('ZSCORE', key.queue, key.job_id(task.id))) == IN_LINE
end

local function take(task)
  local hash = key.task(task.id)
  -- A worker notes a try as it begins a job. Without one, the holder never learned of the task.
  if task.holder and (write('DEL', key.job_tries(task.id)) == 1 or task.started == 'running') then
    write('HINCRBY', key.counters, 'takeovers', 1)
    local crashes = write('HINCRBY', hash, 'crashes', 1)
    audit('{"event":"task_recovered"}', task, cjson.encode({ crashes = crashes }))
  end
  task.epoch = digits((task.epoch or 0) + 1)
  write('HSET', hash, 'holder', arg.worker, 'epoch', task.epoch, 'queued_at', '')
  if task.look_now then write('HDEL', hash, 'look_now') end
  schedule(task.id, now + arg.lease_ms)
  if task.state == 'submitted' then move(task, 'working') end
end

local function contents(id, task)
  local transcript, deferrals = read_list(key.transcript(id), 0, task.size), {}
  for n, deferral_id in ipairs(words(task.waits)) do
    if has_room() then deferrals[n] = describe(deferral_id) end
  end
  return has_room() and { transcript, deferrals } or {}
end

local function offer(id, reply)
  local task = active_task(id)
  if not (task and is_free(task)) then return end
  if needs_worker(task) then
    take(task)
    reply[#reply + 1] = id
    reply[#reply + 1] = task.epoch
  end
  announce(task)
end

local is_drained
local taken = once(function()
  run_due_timers()
  local reply, tries = { 'taken' }, AT_ONCE
  while not is_drained do
    local wanted = math.min(arg.count - (#reply - 1) / 2, tries)
    if wanted <= 0 then break end
    local kind, owner, is_only = next_line()
    is_drained = not kind
    if kind then
      local ids, has_more = serve_line(kind, owner, is_only and wanted or 1)
      for _, id in ipairs(ids) do offer(id, reply) end
      is_drained, tries = is_only and not has_more, tries - math.max(#ids, 1)
    end
  end
  if is_drained and wrote then write('DEL', key.wake) end
  return reply
end)

local timer = call('ZRANGEBYSCORE', key.queue, 0, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)
local reply = {
  now,
  timer[2] and math.max(tonumber(timer[2]) - now, 0) or -1,
  not is_drained and next_line() and 1 or 0,
}
for i = 2, #taken, 2 do
  local id, flat = taken[i], call('HGETALL', key.task(taken[i]))
  local task = as_fields(flat)
  -- On a retry, the task may since have gone to someone else.
  if task.holder == arg.worker and task.epoch == taken[i + 1] then
    local job = call('GET', key.job(id)) or ''
    reply[#reply + 1] = { id, flat, now, policy_stamp(), contents(id, task), job }
  end
end
return reply
