-- What every write by a task's holder has in common.
-- arg: task_id, worker, epoch, lease_ms, saves (how many such writes it knows the task to have had),
-- and what has happened since its last write: outcome and ending (of the step that ended), entries
-- (for the transcript), updates (for the caller), events (audit), calls (for `note_calls`).
--#include engine/waits

local function leased_task()
  local task = load_task(arg.task_id)
  if not task or task.holder ~= arg.worker or tonumber(task.epoch) ~= arg.epoch then return nil end
  -- A failover has lost writes that this holder builds on. It must start again from what is left.
  if tonumber(task.saves or 0) < arg.saves then return nil end
  return task
end

local GIVES_TASK_UP = { parked = true, released = true, finished = true, set_aside = true }

-- Any other reply tells the holder to go on, so it passes the fence each time that it is given.
replay = function(reply)
  return (GIVES_TASK_UP[reply[1]] or leased_task()) and reply or { 'stale' }
end

local function note_progress(task)
  if task.crashes then write('HDEL', key.task(task.id), 'crashes') end
end

local function save_changes(task)
  write('HSET', key.task(task.id), 'saves', digits(arg.saves + 1))
  for _, entry in ipairs(arg.entries or {}) do
    append(task, key.transcript, entry)
    note_progress(task)
  end
  if arg.outcome then
    close_step(task, arg.outcome, arg.ending)
    -- A step can end during a wait, for instance when its tool has been removed.
    if task.state ~= 'working' then move(task, 'working') end
  end
  for _, detail in ipairs(arg.updates or {}) do add_update(task, detail) end
  audit_all(arg.events, task)
  note_calls(task, arg.calls)
  forget_setting_aside(task)
end

local function extend_lease(task)
  schedule(task.id, now + arg.lease_ms)
end
