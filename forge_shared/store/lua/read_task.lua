-- Reads a task at one instant.
-- arg: task_id; optionally since, the position from which updates are wanted.
-- Reply: its hash, those updates, and its latest deferral.
--#include describe

local hash = key.task(arg.task_id)
local deferral_id = call('HGET', hash, 'deferral_id')
return {
  call('HGETALL', hash),
  arg.since and call('LRANGE', key.updates(arg.task_id), arg.since, -1) or {},
  deferral_id and describe(deferral_id) or {},
}
