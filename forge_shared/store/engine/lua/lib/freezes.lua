-- Which freeze, if any, covers a call. While none stands, this costs a script one command.
--#include engine/glob

local standing
local function standing_freezes()
  if not standing then
    standing = {}
    for i, json in ipairs(call('HVALS', key.freezes)) do standing[i] = cjson.decode(json) end
  end
  return standing
end

local function covers(freeze, task_id, tool)
  if not matches_glob(tool, freeze.steps) then return false end
  if #freeze.names == 0 then return true end
  local task = call('HMGET', key.task(task_id), 'owner', 'aliases')
  local names = '\n' .. (task[1] or '') .. '\n' .. (task[2] or '') .. '\n'
  for _, name in ipairs(freeze.names) do
    if names:find('\n' .. name .. '\n', 1, true) then return true end
  end
  return false
end

-- The freeze as JSON, or nothing.
local function freeze_on(task_id, tool)
  for _, freeze in ipairs(standing_freezes()) do
    if covers(freeze, task_id, tool) then return freeze.json end
  end
end

-- For a call that is cleared, and waits for its caller's claim.
local function freeze_on_claim(task_id)
  if #standing_freezes() == 0 then return nil end
  local clearance = call('HGET', key.claimable(task_id), 'clearance')
  return clearance and freeze_on(task_id, cjson.decode(clearance).tool)
end

-- When a freeze was last lifted.
local function lifted_at()
  return tonumber(call('GET', key.lifted_at) or 0)
end
