-- Reads a task at one instant.
-- arg: task_id; optionally since, the position from which updates are wanted, and only_in, the
--   states in which more than the hash is wanted, and is_brief, to leave an ended task's deferral out.
-- Reply: its hash and those updates. Then, unless there are more updates to read: its latest
--   deferral, the consent prompt that it waits on, the arguments that wait for its caller's claim
--   (unless that deferral has them), and the freeze that holds its cleared call.
--#include engine/describe
--#include engine/openings

local function with_entry(update)
  local position = entry_position(update)
  return position and { update, list_item(key.transcript(arg.task_id), position) }
end

local function claimable_args(waits, call_id)
  return call('HGET', key.claimable(arg.task_id), 'args')
    or call_id and not waits and call('HGET', key.call(call_id), 'args')
end

local FIELDS = { 'state', 'owner', 'created_at', 'updated_at', 'turn', 'holder', 'deferral_id',
  'size', 'waits', 'call', 'side', 'side_status', 'consent_id', 'frozen', 'aside' }

local task, flat, updates, is_whole = {}, {}, {}, true
for i, value in ipairs(call('HMGET', key.task(arg.task_id), unpack(FIELDS))) do
  if value then task[FIELDS[i]], flat[#flat + 1], flat[#flat + 2] = value, FIELDS[i], value end
end
if not task.state or arg.only_in and not arg.only_in[task.state] then
  return { flat, {}, {}, {}, '', '' }
end
if arg.since then
  updates, is_whole = read_list(key.updates(arg.task_id), arg.since, task.size, with_entry)
end
if not is_whole then return bounded({ flat, updates }) end

local has_ended = task.state == 'completed' or task.state == 'failed' or task.state == 'canceled'
local wants_deferral = (task.deferral_id or '') ~= '' and not (arg.is_brief and has_ended)
return bounded({
  flat,
  updates,
  wants_deferral and describe(task.deferral_id) or {},
  task.state == 'auth-required' and call('HGETALL', key.consent(task.consent_id)) or {},
  task.state == 'input-required' and counted(claimable_args(task.waits, task.call)) or '',
  task.frozen and freeze_on(arg.task_id, task.frozen)
    or task.state == 'input-required' and freeze_on_claim(arg.task_id) or '',
})
