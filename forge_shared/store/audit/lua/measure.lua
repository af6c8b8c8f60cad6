-- Finds how far one read of a stream may go. Writes nothing.
-- arg: stream (its key), from, to, count, max_bytes, newest_first.
-- Reply: an id up to which `count` entries fit, or that of the first whatever its size; nil if none.
--#include audit/streams
--#include redis/raw_audit

local function number_in(id)
  return tonumber(id:match('^%d+'))
end

local long_raw, long_line = unpack(call('HMGET', key.audit_state, 'long_raw', 'long_line'))
if long_line and arg.count * LONG_ENTRY_BYTES <= arg.max_bytes then
  local low, high = arg.from, arg.to
  if arg.newest_first then low, high = high, low end
  local oldest = sizes(arg.stream, low, high)()
  if not oldest then return false end
  if number_in(oldest) > number_in(arg.stream == key.audit_raw and long_raw or long_line) then
    return arg.newest_first and oldest or (sizes(arg.stream, high, low, true)())
  end
end

local last, count, bytes = false, 0, 0
for id, size in sizes(arg.stream, arg.from, arg.to, arg.newest_first) do
  count, bytes = count + 1, bytes + size
  if last and bytes > arg.max_bytes then break end
  last = id
  if count == arg.count then break end
end
return last
