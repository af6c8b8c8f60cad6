-- A caller claims a cleared call. If Forge runs the tool, a worker is woken to do so. If the
-- caller does, the claim is the started mark: it spends the approval and ends the turn. Unless it
-- comes late, or the start is refused: then a worker is woken to put the call to today's policy.
-- A frozen call is not claimed, and waits for its freeze to be lifted.
-- arg: task_id, owner, lease_ms; for a call that the caller runs, digest (of the arguments that it
--   has read), detail, closing_events and event.
-- Replies: claimed, with the authority if the caller runs it; not_claimable, with the task's
--   state; not_found.
--#include engine/start

-- A caller that was waiting claims well within this.
local CLEARANCE_FRESH_MS = 2000

-- The caller runs the tool on this reply, so it is good only for as long as a lease.
replay = function(reply)
  if reply[1] ~= 'claimed' or not arg.detail then return reply end
  local task = load_task(arg.task_id)
  if not task then return { 'not_found' } end
  local stands = task.state == 'completed' and now - tonumber(task.updated_at) < arg.lease_ms
  return stands and reply or { 'not_claimable', task.state }
end

return once(function()
  local task = load_task(arg.task_id)
  if not task or task.owner ~= arg.owner then return { 'not_found' } end
  if task.state ~= 'input-required' then return { 'not_claimable', task.state } end
  local cleared = call('HGET', key.claimable(task.id), 'clearance')
  -- Format 1 stored no clearance.
  local clearance = cleared and cjson.decode(cleared)
  if clearance and arg.digest and arg.digest ~= clearance.digest then
    return { 'not_claimable', task.state }
  end
  if not tend_wait(task) then
    resume(task)
    announce(task)
    return { 'not_claimable', task.state }
  end

  if clearance and freeze_on(task.id, clearance.tool) then
    withdraw_clearance(task)
    park_frozen(task, clearance.tool)
    announce(task)
    return { 'not_claimable', task.state }
  end

  local is_fresh = now - tonumber(task.side_at) < CLEARANCE_FRESH_MS
  task.is_ending = arg.detail and is_fresh and clearance and not start_refusal(task, clearance)
  end_prerequisite(task, 'granted')
  if task.is_ending then
    local fields = { tool = clearance.tool, args_digest = clearance.digest }
    fields.deferral_id = task.waits and task.deferral_id
    audit(arg.event, task, cjson.encode(fields))
    start_call(task, clearance)
    close_step(task, 'claimed')
    if task.call then write('HSET', key.task(task.id), 'claimed_call', task.call) end
    end_call(task, 'claimed')
    end_turn(task, 'completed', arg.detail, arg.closing_events)
    return { 'claimed', clearance.authority }
  end
  resume(task)
  announce(task)
  if arg.detail then return { 'not_claimable', task.state } end
  return { 'claimed' }
end)
