-- Starts a turn, or finds the one that this request has already started.
-- arg: task_id, owner, digest (of the message), entry, detail, job (arq's blob), correlation_id,
--   request_events, start_event, max_queue_depth; optionally calls, audit_top, watchers, answer (names
--   the Idempotency-Key) with its fingerprint, max_open, and refuse (why no turn may start).
--   points_at_entry: the detail leaves the message out, since it is large.
--   aliases: the caller's other names, one a line, for freezes.
-- Replies: started | attached, each with the task's id and the position of the turn's first
--   update (and, if started, the time); not_found; busy; key_reused; refused, with a cause.
--#include engine/calls
--#include redis/memory

local function remember(task_id, turn, lifetime_ms)
  if not arg.answer then return end
  write('SET', key.answer(arg.answer), cjson.encode({ arg.fingerprint, task_id, turn }))
  if lifetime_ms then write('PEXPIRE', key.answer(arg.answer), lifetime_ms) end
end

local function refusal()
  if arg.refuse then return arg.refuse end
  -- A node learns of low memory within a second, in which large sends could take the whole reserve.
  if #ARGV[2] > 8192 then
    local used, limit = memory()
    if used + #ARGV[2] > LOW_MEMORY_SHARE * limit then return 'memory_low' end
  end
  if call('ZCOUNT', key.queue, '-inf', digits(now)) >= arg.max_queue_depth then return 'queue_full' end
  if arg.max_open and call('ZCARD', key.open(arg.owner)) >= arg.max_open then
    return 'too_many_pending'
  end
end

local function start_turn(task)
  local hash = key.task(task.id)
  if task.state then
    write('ZREM', key.ended(task.owner), task.id)
    write('HDEL', hash, 'audit_top', 'watchers', 'aliases')
    for _, name in ipairs({ key.task, key.updates, key.transcript }) do
      write('PERSIST', name(task.id))
    end
  else
    write('HSET', hash, 'created_at', digits(now), 'owner', task.owner, 'deferral_id', '')
    task.size = 0
  end
  task.turn_at, task.correlation_id, task.audit_top = now, arg.correlation_id, arg.audit_top
  local position, detail = append(task, key.transcript, arg.entry), arg.detail
  if arg.points_at_entry then detail = '{"entry":' .. digits(position) .. ',' .. detail:sub(2) end
  local turn = digits(move(task, 'submitted', detail))
  write('HSET', hash, 'turn', turn, 'turn_at', digits(now), 'digest', arg.digest,
    'correlation_id', arg.correlation_id)
  task.audit_seq = 0
  for _, field in ipairs({ 'audit_top', 'watchers', 'aliases', 'answer' }) do
    if arg[field] then write('HSET', hash, field, arg[field]) end
  end
  write('SET', key.job(task.id), arg.job)
  schedule_now(task)
  audit_all(arg.request_events, task)
  audit(arg.start_event, task)
  note_calls(task, arg.calls)
  -- Kept without a lifetime until the turn ends, however long it waits.
  remember(task.id, turn)
  announce(task)
  return { 'started', task.id, turn, digits(now) }
end

return once(function()
  local answer = arg.answer and call('GET', key.answer(arg.answer))
  if answer then
    local first = cjson.decode(answer)
    if first[1] ~= arg.fingerprint then return { 'key_reused' } end
    return { 'attached', first[2], first[3] }
  end

  local task = load_task(arg.task_id)
  if task and task.owner ~= arg.owner then return { 'not_found' } end
  if task and not ENDED[task.state] then
    if task.digest ~= arg.digest then return { 'busy' } end
    -- A new Idempotency-Key would have to be stored.
    if arg.answer and arg.refuse == 'memory_low' then return { 'refused', arg.refuse } end
    remember(task.id, task.turn, arg.retention_ms)
    return { 'attached', task.id, task.turn }
  end

  local cause = refusal()
  if cause then return { 'refused', cause } end
  return start_turn(task or { id = arg.task_id, owner = arg.owner })
end)
