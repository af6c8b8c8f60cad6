-- The record of a task's current call. It is opened with the call, and sealed when that ends.
--#include engine/grants

-- Users' text passes through cjson here only as strings, which it keeps.
local function deferral_json(id)
  local stored = call('HMGET', key.deferral(id), 'rule', 'status', 'created_at', 'deadline',
    'settled_at')
  if not stored[2] then return nil, 0 end
  local wait_ms = math.min(tonumber(stored[5] or now), tonumber(stored[4])) - tonumber(stored[3])
  local votes = {}
  for i, text in ipairs(call('HVALS', key.votes(id))) do votes[i] = cjson.decode(text) end
  table.sort(votes, function(one, other) return one.at < other.at end)
  for i, vote in ipairs(votes) do
    local ballot = vote.ballot
    votes[i] = '{"at":' .. digits(vote.at) .. ',' .. cjson.encode({
      approver = ballot.approver, email = ballot.voter.email, decision = ballot.decision,
      entitled_as = ballot.reason, via = ballot.via, note = ballot.note,
    }):sub(2)
  end
  local head = cjson.encode({ id = id, rule = stored[1] or '', status = stored[2] }):sub(1, -2)
  return head .. ',"wait_ms":' .. digits(wait_ms) .. ',"votes":[' .. table.concat(votes, ',')
    .. ']}', wait_ms
end

-- How the call has gone so far, as the inside of a JSON object. `stored`, if it is given, starts
-- with the fields that this would read.
local function call_course(id, outcome, stored)
  stored = stored or call('HMGET', key.call(id), 'at', 'authority', 'deferrals')
  local deferrals, wait_ms = {}, 0
  for _, deferral_id in ipairs(words(stored[3] or nil)) do
    local json, waited_ms = deferral_json(deferral_id)
    deferrals[#deferrals + 1], wait_ms = json, wait_ms + waited_ms
  end
  return '"id":"' .. id .. '","at":' .. stored[1]
    .. ',"authority":' .. (stored[2] and '"' .. stored[2] .. '"' or 'null')
    .. ',"outcome":"' .. (outcome or (stored[2] and 'running' or 'pending'))
    .. '","wait_ms":' .. digits(wait_ms) .. ',"deferrals":[' .. table.concat(deferrals, ',') .. ']'
end

-- Redacted. While the latest deferral has them, the record keeps no copy.
local function call_args(id)
  local stored = call('HMGET', key.call(id), 'args', 'deferral_id')
  return stored[1] or (stored[2] and call('HGET', key.deferral(stored[2]), 'args')) or 'null'
end

-- `note`: id (for a new record), facts (JSON); optionally args, and audited (its line has them).
local function update_call(task, note)
  local is_new = not task.call
  if is_new then
    task.call = note.id
    write('HSET', key.task(task.id), 'call', note.id)
    write('HSET', key.call(note.id), 'at', digits(now), 'task_id', task.id, 'owner', task.owner)
    retain(key.calls, note.id, now)
    retain(key.calls_of(task.owner), note.id, now)
  end
  local hash = key.call(task.call)
  write('HSET', hash, 'facts', note.facts, 'audited', note.audited and '1' or '',
    unpack(note.args and { 'args', note.args } or {}))
  if not (note.args or is_new) then write('HDEL', hash, 'args') end
end

-- Those who may see a deferral may see its call's record.
local function share_call(deferral, names)
  if not deferral.call then return end
  local hash = key.call(deferral.call)
  local at = call('HGET', hash, 'at')
  if not at then return end
  write('HSET', hash, 'readers ' .. deferral.id, cjson.encode(table.concat(names, '\n')))
  for _, name in ipairs(names) do retain(key.calls_of(name), deferral.call, at) end
end

local function add_deferral_to_call(task, id)
  local hash = key.call(task.call)
  local earlier = call('HGET', hash, 'deferrals')
  write('HSET', hash, 'deferral_id', id, 'deferrals', earlier and earlier .. ' ' .. id or id)
end

local function end_call(task, outcome)
  if not task.call then return end
  local id, hash = task.call, key.call(task.call)
  local stored = call('HMGET', hash, 'at', 'authority', 'deferrals', 'facts', 'audited')
  local course, facts = call_course(id, outcome, stored), stored[4]
  write('HSET', hash, 'course', course)
  write('PEXPIRE', hash, digits(arg.retention_ms))
  -- The indexes keep an entry for the retention, which a long wait may have used up.
  if now - tonumber(stored[1]) > arg.retention_ms / 2 then
    retain(key.calls, id, now)
    retain(key.calls_of(task.owner), id, now)
  end
  if outcome == 'unknown' then put_in_doubt(task.owner, cjson.decode(facts)) end
  if stored[5] == '1' then course = course .. ',"args":' .. call_args(id) end
  audit('{"event":"call_recorded","fields":' .. facts .. '}', task, '{' .. course .. '}')
  task.call = nil
  write('HDEL', key.task(task.id), 'call')
end

-- Each note updates the record, or ends it with its `outcome`, or both. A new record also takes
-- the `earlier` deferrals, which format 1 opened without one.
local function note_calls(task, notes)
  for _, note in ipairs(notes or {}) do
    local missed = not task.call and note.earlier or {}
    if note.facts then update_call(task, note) end
    for _, deferral in ipairs(missed) do
      add_deferral_to_call(task, deferral.id)
      share_call({ id = deferral.id, call = task.call }, deferral.readers)
    end
    if note.outcome then end_call(task, note.outcome) end
  end
end
