-- A deferral's life: votes, timers and settling.
--#include engine/calls

-- Without its arguments, so that no transition costs more for large ones.
local function load_deferral(id)
  local deferral, names = { id = id }, {}
  for _, name in ipairs(call('HKEYS', key.deferral(id))) do
    if name ~= 'args' then names[#names + 1] = name end
  end
  if #names == 0 then return nil end
  for i, value in ipairs(call('HMGET', key.deferral(id), unpack(names))) do
    deferral[names[i]] = value
  end
  return deferral.status and deferral or nil
end

local function pending_deferral(task)
  local deferral = task.state == 'deferred' and load_deferral(task.deferral_id)
  return deferral and deferral.status == 'pending' and deferral or nil
end

-- Emails and groups, which the store itself wrote as a JSON list.
local function principals(list)
  return list and cjson.decode(list) or {}
end

local function each_approver(deferral, action)
  for _, principal in ipairs(principals(deferral.approvers)) do action(principal) end
  if deferral.escalated then
    for _, principal in ipairs(principals(deferral.escalate_approvers)) do action(principal) end
  end
end

local function list_for_approvers(deferral)
  local names = {}
  each_approver(deferral, function(principal)
    names[#names + 1] = principal
    write('ZADD', key.awaiting(principal), deferral.deadline, deferral.id)
  end)
  if #names > 0 or deferral.revision then share_call(deferral, names) end
end

-- `stored`: fields (for its hash; an empty one is removed), delays (hash field to milliseconds
-- from its creation), held; optionally payload.
local function store_deferral(deferral, stored)
  local hash, set, unset = key.deferral(deferral.id), {}, {}
  for field, delay in pairs(stored.delays) do
    stored.fields[field] = digits(tonumber(deferral.created_at) + delay)
  end
  for field, value in pairs(stored.fields) do
    if value ~= '' or field == 'to' or field == 'tool' or field == 'approver' then
      set[#set + 1] = field
      set[#set + 1] = value
      deferral[field] = value
    elseif deferral[field] then
      unset[#unset + 1] = field
      deferral[field] = nil
    end
  end
  write('HSET', hash, unpack(set))
  if #unset > 0 then write('HDEL', hash, unpack(unset)) end
  write('SET', key.held(deferral.id), stored.held)
  if stored.payload then
    write('SET', key.payload(deferral.id), stored.payload)
  elseif deferral.revision then
    write('DEL', key.payload(deferral.id))
  end
end

local function audit_deferral(event, task, deferral, fields)
  fields.tool, fields.kind = deferral.tool, deferral.kind
  fields.deferral_id, fields.args_digest = deferral.id, deferral.digest
  audit(event, task, cjson.encode(fields))
end

local function waited(deferral)
  return math.min(now, tonumber(deferral.deadline)) - tonumber(deferral.created_at)
end

-- The upper bounds of the waiting-time histogram, which forge_shared.store.counters repeats.
local WAIT_BOUNDS_S = { 1, 10, 60, 300, 900, 3600, 14400, 86400 }
-- Each rule has series of its own, and renaming one makes more. Later ones share a label.
local MOST_RULES_COUNTED = 100

local function count_settled(deferral, rule)
  local wait_ms, bucket = waited(deferral), 'inf'
  for i = #WAIT_BOUNDS_S, 1, -1 do
    if wait_ms <= WAIT_BOUNDS_S[i] * 1000 then bucket = WAIT_BOUNDS_S[i] end
  end
  local fields = {
    'settled:' .. deferral.status, 'rule_settled:' .. deferral.status .. ':' .. rule,
    'waited:' .. bucket, 'rule_waited:' .. bucket .. ':' .. rule,
    'waited_ms', 'rule_waited_ms:' .. rule, 'rules',
  }
  local totals = call('HMGET', key.counters, unpack(fields))
  local is_new_rule, is_full = not totals[6], tonumber(totals[7] or 0) >= MOST_RULES_COUNTED
  if is_new_rule and is_full and rule ~= '(other)' then return count_settled(deferral, '(other)') end
  for i, rise in ipairs({ 1, 1, 1, 1, wait_ms, wait_ms, is_new_rule and not is_full and 1 or nil }) do
    write('HSET', key.counters, fields[i], digits((totals[i] or 0) + rise))
  end
end

local function settle(task, deferral, status, approver)
  deferral.status, deferral.approver, deferral.settled_at = status, approver or '', digits(now)
  write('HSET', key.deferral(deferral.id),
    'status', status, 'approver', deferral.approver, 'settled_at', deferral.settled_at)
  write('ZREM', key.pending, deferral.id)
  count_settled(deferral, deferral.rule or '(other)')
  retain(key.settled, deferral.id)
  each_approver(deferral, function(principal)
    write('ZREM', key.awaiting(principal), deferral.id)
    retain(key.concerned(principal), deferral.id)
  end)
  notify(deferral.channels, 'settled', task, deferral.id)
  if status ~= 'canceled' then move(task, 'working') end
end

-- `vote`: seat (the same for all of one person's votes), decision, approver, ballot (JSON), event
-- (an audit event) and perhaps edit (arguments). Returns how many people have approved, and the
-- votes by seat. While a deferral is pending, every stored vote is an approval.
local function cast_vote(task, deferral, vote)
  local approving, stored = vote.decision == 'approve', call('HGETALL', key.votes(deferral.id))
  local votes = as_fields(stored)
  local repeated = votes[vote.seat] ~= nil
  local others = #stored / 2 - (repeated and 1 or 0)
  local count = approving and others + 1 or others
  if approving and repeated then return count, votes end

  votes[vote.seat] = '{"at":' .. digits(now) .. ',"ballot":' .. vote.ballot .. '}'
  write('HSET', key.votes(deferral.id), vote.seat, votes[vote.seat])
  if vote.edit then write('SET', key.edit(deferral.id), vote.edit) end
  local quorum = tonumber(deferral.quorum)
  audit_deferral(vote.event, task, deferral,
    { wait_ms = waited(deferral), votes = count, quorum = quorum })
  if not approving then
    settle(task, deferral, vote.decision == 'edit' and 'superseded' or 'rejected', vote.approver)
  elseif count >= quorum then
    settle(task, deferral, 'approved', vote.approver)
  else
    notify(deferral.channels, 'voted', task, deferral.id)
    add_update(task, nil, deferral.id)
  end
  return count, votes
end

-- Whether it differs from the reading (arg: revision, and perhaps votes) that a caller judged by.
local function has_changed(deferral)
  return tonumber(deferral.revision or 0) ~= arg.revision
    or (arg.votes ~= nil and call('HLEN', key.votes(deferral.id)) ~= arg.votes)
end

local function is_due(at)
  return at ~= nil and tonumber(at) <= now
end

-- Acts on each of a pending deferral's timers that has passed. Every script that is about to rely
-- on "pending" calls this first, so the deadline holds while no worker is alive.
local function run_timers(task, deferral)
  local hash = key.deferral(deferral.id)
  if is_due(deferral.deadline) then
    audit_deferral('{"event":"task_deferred_timeout"}', task, deferral,
      { wait_ms = waited(deferral), timeout_ms = waited(deferral) })
    return settle(task, deferral, 'expired')
  end
  if is_due(deferral.remind_at) then
    deferral.remind_at = nil
    write('HDEL', hash, 'remind_at')
    audit_deferral('{"event":"task_deferred_reminder"}', task, deferral,
      { wait_ms = waited(deferral) })
    notify(deferral.channels, 'reminded', task, deferral.id)
  end
  if not deferral.escalated and is_due(deferral.escalate_at) then
    deferral.escalated = '1'
    deferral.channels = deferral.escalate_channels or deferral.channels
    write('HSET', hash, 'escalated', '1', 'channels', deferral.channels or '')
    list_for_approvers(deferral)
    audit_deferral('{"event":"task_deferred_escalated"}', task, deferral,
      { wait_ms = waited(deferral), to = deferral.escalate_to or '' })
    notify(deferral.channels, 'escalated', task, deferral.id)
  end
end

local function next_timer(deferral)
  local at = tonumber(deferral.deadline)
  if deferral.remind_at then at = math.min(at, tonumber(deferral.remind_at)) end
  if deferral.escalate_at and not deferral.escalated then
    at = math.min(at, tonumber(deferral.escalate_at))
  end
  return at
end
