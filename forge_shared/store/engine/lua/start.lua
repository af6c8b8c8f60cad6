-- The started mark: the last step before a worker runs a tool.
-- arg: clearance; event and update, which say that the tool has started.
-- Replies: started; stale; or a word of `start_refusal`, with any freeze, and then nothing was saved.
--#include engine/holder
--#include engine/start

return once(function()
  local task = leased_task()
  if not task or task.state ~= 'working' then return { 'stale' } end
  -- With an outcome, the deferrals that the task lists belong to a step that is over.
  local refusal = start_refusal(arg.outcome and { id = task.id, owner = task.owner } or task,
    arg.clearance)
  if refusal then return { refusal, freeze_on(task.id, arg.clearance.tool) } end
  save_changes(task)
  audit(arg.event, task)
  start_call(task, arg.clearance)
  write('HSET', key.task(task.id), 'started', 'running')
  if arg.clearance.grants then write('HSET', key.task(task.id), 'granted', digits(now)) end
  write('HSET', key.running, task.id, digits(now) .. ' ' .. arg.clearance.tool)
  add_update(task, arg.update)
  extend_lease(task)
  announce(task)
  return { 'started' }
end)
