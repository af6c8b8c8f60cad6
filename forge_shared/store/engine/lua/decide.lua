-- Records one vote. The first decision that settles a deferral stands.
-- arg: deferral_id, vote, and what it was authorised by: policy (a stamp), revision and perhaps
--   votes; optionally grant (to make if this vote approves the call), and answer (names the
--   Idempotency-Key) with its fingerprint.
-- Replies: recorded, with the deferral's id, its status, the approvals, the quorum and perhaps
--   the grant's id; too_late, with the status and the approver; changed (authorise it again); key_reused; not_found.
--#include engine/waits

-- A holder knows the question as it asked it. If that still stands, this spares it a read.
local function news_for_holder(deferral, votes)
  if deferral.status == 'pending' or deferral.revision or arg.vote.edit then return nil end
  return cjson.encode({ deferral, votes })
end

return once(function()
  local answer = arg.answer and call('GET', key.answer(arg.answer))
  if answer then
    local first = cjson.decode(answer)
    return first[1] == arg.fingerprint and first[2] or { 'key_reused' }
  end

  local deferral = arg.deferral_id and load_deferral(arg.deferral_id)
  if not deferral then return { 'not_found' } end
  if deferral.status ~= 'pending' then return { 'too_late', deferral.status, deferral.approver } end
  local task = load_task(deferral.task_id)
  if not task then return { 'not_found' } end

  if arg.policy ~= policy_stamp() or has_changed(deferral) then return { 'changed' } end
  run_timers(task, deferral)
  local reply, news = { 'too_late', deferral.status, deferral.approver }, nil
  if deferral.status == 'pending' then
    local approvals, votes = cast_vote(task, deferral, arg.vote)
    news = task.holder and news_for_holder(deferral, votes)
    reply = { 'recorded', deferral.id, deferral.status, digits(approvals), deferral.quorum }
    if arg.grant and deferral.status == 'approved' then
      create_grant(task, arg.grant)
      reply[6] = arg.grant.id
    end
    if arg.answer then
      write('SET', key.answer(arg.answer), cjson.encode({ arg.fingerprint, reply }),
        'PX', arg.retention_ms + tonumber(deferral.deadline) - now)
    end
  end
  if deferral.status ~= 'pending' then resume(task, news) end
  announce(task)
  return reply
end)
