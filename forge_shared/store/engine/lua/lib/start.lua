-- The one start. A worker's tool and a caller's claim both begin here, on one named authority.
-- A clearance is what a worker concluded: tool, digest (of the arguments), authority, and policy
-- (the stamp of the policy that it judged by); optionally grants (the ids of those that it relies
-- on) and debits.
--#include engine/waits
--#include engine/budgets

local function is_approved(task, clearance)
  local id = table.remove(words(task.waits))
  if not id then return false end
  local kind, status, tool, digest, started_at = unpack(
    call('HMGET', key.deferral(id), 'kind', 'status', 'tool', 'digest', 'started_at'))
  return kind == 'tool_call' and status == 'approved' and tool == clearance.tool
    and digest == clearance.digest and not started_at
end

-- The word that refuses the start, or nothing. It writes nothing.
local function start_refusal(task, clearance)
  if freeze_on(task.id, clearance.tool) then return 'frozen' end
  if clearance.authority == 'approval' then
    if not is_approved(task, clearance) then return 'unapproved' end
  elseif clearance.authority ~= (clearance.grants and 'grant' or 'policy') or task.waits then
    -- Once people have been asked, only their answer counts.
    return 'unapproved'
  end
  if clearance.policy ~= policy_stamp() then return 'policy_changed' end
  for _, id in ipairs(clearance.grants or {}) do
    local is_repeat = call('EXISTS', in_doubt(task.owner, clearance.tool, clearance.digest)) == 1
    if is_repeat or not is_live_grant(id) then return 'grant_ended' end
  end
  for _, debit in ipairs(clearance.debits or {}) do
    if not is_at_most(spent_in_window(debit), debit.room) then return 'over_budget' end
  end
end

-- Spends the authority. Only for a clearance that `start_refusal` has passed in this script.
local function start_call(task, clearance)
  local ids = words(task.waits)
  if #ids > 0 then write('HSET', key.deferral(ids[#ids]), 'started_at', digits(now)) end
  if task.call then write('HSET', key.call(task.call), 'authority', clearance.authority) end
  for _, id in ipairs(clearance.grants or {}) do
    write('HINCRBY', key.grant(id), 'uses', 1)
    local readers = call('HGET', key.grant(id), 'readers') or '[]'
    share_call({ id = id, call = task.call }, cjson.decode(readers))
  end
  for _, debit in ipairs(clearance.debits or {}) do
    take_from_budget(debit, task.call or task.correlation_id)
  end
  if #ids > 0 then write('DEL', in_doubt(task.owner, clearance.tool, clearance.digest)) end
end

-- For a call that is known not to have run.
local function undo_start(task)
  local ids = words(task.waits)
  if #ids > 0 then write('HDEL', key.deferral(ids[#ids]), 'started_at') end
  if task.call then write('HDEL', key.call(task.call), 'authority') end
end
