-- The holder gives a task back: parked if it is waiting, else ready for another worker.
-- arg: keep_if_ready, to go on instead when the wait has just ended.
-- Replies: released; ready; stale.
--#include holder

return once(function()
  local task = held_task()
  if not task then return { 'stale' } end
  local deferral = pending_deferral(task)
  if deferral then run_timers(task, deferral) end
  announce(task)
  if deferral and deferral.status == 'pending' then
    park(task, deferral)
  elseif arg.keep_if_ready then
    extend_lease(task)
    return { 'ready' }
  else
    drop_holder(task)
    schedule_now(task)
  end
  return { 'released' }
end)
