-- The one wait. A paused task waits for a decision (a deferral), or, on its way from there to the
-- tool, for a prerequisite: its user's consent, or its caller's claim. All share the task's job
-- as their timer, and the same parking and resuming.
--#include engine/deferrals
--#include engine/freezes

-- A live holder answers its bell long before this. If it is dead, another worker takes the task
-- without waiting out the lease; if it is only slow, the fence makes the takeover harmless.
local TAKEOVER_MS = 400
-- A consent wait looks for the token again after as long as it has waited, within these bounds.
local MIN_LOOK_MS, MAX_LOOK_MS = 1000, 15000
-- Every unfinished task has a job. A frozen one's is due only when a thaw moves it.
local FROZEN_MS = 3650 * 86400000
local CONSENT_ENDINGS = { granted = 'granted', expired = 'expired' }

local function resume(task, news)
  if task.holder then
    ring_holder(task, news)
    schedule(task.id, now + TAKEOVER_MS)
  else
    schedule_now(task)
  end
end

-- As `schedule_now`, for a task that may still be waiting: its timers go on while it is in line.
local function line_up(task)
  schedule_now(task)
  if task.holder then return end
  local deferral = pending_deferral(task)
  if deferral then
    schedule(task.id, next_timer(deferral))
  elseif task.side_status == 'pending' and not task.look_now then
    schedule(task.id, task.side_deadline)
  end
end

-- Has a worker put a paused task to today's policy, at once.
local function look_again(task)
  task.look_now = '1'
  write('HSET', key.task(task.id), 'look_now', '1')
  drop_holder(task)
  line_up(task)
end

-- A parked task is one job, scored at its next timer, and costs nothing else.
local function park(task, at)
  drop_holder(task)
  schedule(task.id, at)
end

local function park_frozen(task, tool)
  write('HSET', key.task(task.id), 'frozen', tool)
  write('ZADD', key.frozen, digits(lifted_at()), task.id)
  audit('{"event":"call_frozen"}', task, cjson.encode({ tool = tool, outcome = 'waiting' }))
  if task.waits then
    notify(call('HGET', key.deferral(task.deferral_id), 'channels') or nil, 'frozen', task,
      task.deferral_id)
  end
  task.updated = true
  park(task, now + FROZEN_MS)
end

local function leave_consent(task, status)
  local hash, waiters = key.consent(task.consent_id), key.consenters(task.consent_id)
  local prompt = read_hash(hash)
  local fields = { server = prompt.server, subject = prompt.subject }
  fields.wait_ms = now - tonumber(task.side_at)
  if status == 'granted' then
    audit('{"event":"mcp_auth_resolved"}', task, cjson.encode(fields))
  elseif status ~= 'canceled' then
    fields.decision = 'timeout'
    audit('{"event":"mcp_auth_timeout"}', task, cjson.encode(fields))
  end
  write('SREM', waiters, task.id)
  if call('SCARD', waiters) == 0 then
    write('HSET', hash, 'status', CONSENT_ENDINGS[status] or 'canceled')
    write('PEXPIRE', hash, arg.retention_ms)
    local open = key.open_consent(prompt.pair)
    if call('GET', open) == task.consent_id then write('DEL', open) end
    notify(prompt.channels, 'consent_settled', { id = prompt.task_id }, task.consent_id)
  end
end

-- `status` is granted, refused, expired or canceled.
local function end_prerequisite(task, status)
  if task.side == 'consent' then leave_consent(task, status) end
  task.side_status = status
  write('HSET', key.task(task.id), 'side_status', status, 'side_at', digits(now))
  if status ~= 'canceled' then move(task, 'working') end
end

-- Has a worker clear a call anew, as after a claim that came too long ago to count.
local function withdraw_clearance(task)
  end_prerequisite(task, 'granted')
  write('HSET', key.task(task.id), 'side_at', 0)
end

-- Acts on the timers of whatever the task waits for. Returns when it next needs attention, or
-- nothing if it is no longer waiting.
local function tend_wait(task)
  local deferral = pending_deferral(task)
  if deferral then
    run_timers(task, deferral)
    if deferral.status ~= 'pending' then return nil end
    return task.look_now and now or next_timer(deferral)
  end
  if task.side_status ~= 'pending' then return nil end
  -- Ahead of the deadline, so that consent given in time outlasts any time without a worker.
  if task.look_now then return now end
  local deadline = tonumber(task.side_deadline)
  if deadline <= now then
    local was_frozen = task.side == 'claim'
      and (freeze_on_claim(task.id) or lifted_at() > tonumber(task.side_at))
    if was_frozen then return withdraw_clearance(task) end
    return end_prerequisite(task, 'expired')
  end
  if task.side ~= 'consent' then return deadline end
  local pause = math.max(MIN_LOOK_MS, math.min(now - tonumber(task.side_at), MAX_LOOK_MS))
  return math.min(deadline, now + pause)
end

local function abandon_wait(task)
  local deferral = pending_deferral(task)
  if deferral then settle(task, deferral, 'canceled') end
  if task.side_status == 'pending' then end_prerequisite(task, 'canceled') end
end

local function forget_prerequisite(task)
  if not task.side then return end
  task.side, task.side_status = nil, nil
  write('HDEL', key.task(task.id),
    'side', 'side_status', 'side_at', 'side_deadline', 'consent_id', 'look_now')
  write('DEL', key.claimable(task.id))
end

-- Ends the current step: its deferrals learn how it went, and only now begin to age, so an
-- approval outlasts any time without a worker. `ending` is JSON that says more.
local function close_step(task, outcome, ending)
  abandon_wait(task)
  forget_prerequisite(task)
  for _, id in ipairs(words(task.waits)) do
    local state = call('HMGET', key.deferral(id), 'status', 'channels', 'next')
    -- An edit that led to no new question has nowhere else to say what became of it.
    if state[1] == 'approved' or (state[1] == 'superseded' and not state[3]) then
      write('HSET', key.deferral(id), 'outcome', outcome)
      if ending then write('HSET', key.deferral(id), 'ending', ending) end
      notify(state[2] or nil, 'ended', task, id)
    end
    if state[1] == 'superseded' then write('DEL', key.edit(id)) end
    for _, name in ipairs({ key.deferral, key.held, key.payload, key.votes }) do
      write('PEXPIRE', name(id), digits(arg.retention_ms))
    end
  end
  if task.started then write('HDEL', key.running, task.id) end
  task.waits, task.started = nil, nil
  write('HDEL', key.task(task.id), 'waits', 'started', 'granted')
end

local function last_deferral_of_step(task)
  local ids = words(task.waits)
  return #ids > 0 and load_deferral(ids[#ids]) or nil
end
