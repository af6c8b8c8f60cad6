-- The started mark: the last step before a tool runs. It spends the step's approvals.
-- arg: digest, of the arguments that the tool is about to get.
-- Replies: started; stale; unapproved (the step's last deferral is not an unspent approval of
--   exactly these arguments).
--#include holder

return once(function()
  local task = held_task()
  if not task then return { 'stale' } end
  if task.state ~= 'working' then return { 'unapproved' } end

  -- With an outcome, the deferrals that the task lists belong to a step that is over.
  local waits = arg.outcome and {} or words(task.waits)
  local last = #waits > 0 and load_deferral(waits[#waits])
  if #waits > 0 and not (last and last.kind == 'tool_call' and last.status == 'approved'
      and last.digest == arg.digest and not last.started_at) then
    return { 'unapproved' }
  end

  save_changes(task)
  if last then write('HSET', key.deferral(last.id), 'started_at', digits(now)) end
  write('HSET', key.task(task.id), 'started', 'running')
  extend_lease(task)
  announce(task)
  return { 'started' }
end)
