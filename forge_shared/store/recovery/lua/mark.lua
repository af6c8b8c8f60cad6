-- Brings a node's mark up to the count. If Redis is behind that mark, it first puts back the
-- freezes that the node knew, and begins a recovery, unless another has since the node last looked.
-- arg: mark, restored_at (of the last recovery that the node knows of), freezes (as it last read
--   them), format, event.
-- Reply: 1 if Redis was behind; the freezes as they are stored; the count; the new mark.
--#include recovery/recovery

local MAX_MARKS = 1000

-- Nodes that have gone leave their marks. The floor stands in for those that are dropped.
local function drop_old_marks()
  local marks, counts = {}, {}
  for field, count in pairs(read_hash(key.history)) do
    if field:sub(1, 5) == 'mark:' then
      marks[field], counts[#counts + 1] = tonumber(count), tonumber(count)
    end
  end
  table.sort(counts)
  local floor = counts[math.ceil(#counts / 2)]
  for field, count in pairs(marks) do
    if count <= floor then call('HDEL', key.history, field) end
  end
  call('HSET', key.history, 'floor', digits(floor))
end

go_on_if_full()
if is_behind then
  history = nil
  call('SET', key.format, arg.format, 'NX') -- Redis may have come back empty.
  for scope, stored in pairs(arg.freezes) do
    if call('HSETNX', key.freezes, scope, stored) == 1 then
      audit('{"event":"freeze_restored"}', nil, cjson.decode(stored).json)
    end
  end
  local state = call('HMGET', key.history, 'count', 'restored_at')
  -- The count never falls as a node sees it, and its rise makes the others read the freezes.
  call('HSET', key.history, 'count', digits(math.max(tonumber(state[1] or 0), arg.mark.count) + 1))
  if tonumber(state[2] or 0) <= arg.restored_at then begin_recovery(arg.event, arg.restored_at) end
end
if call('HLEN', key.history) > MAX_MARKS then drop_old_marks() end
local mark = new_mark(0)
return { is_behind and 1 or 0, call('HGETALL', key.freezes), mark[2], mark }
