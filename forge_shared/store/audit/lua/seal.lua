-- Replaces the oldest raw entries with their sealed lines, unless the head has moved; then trims.
-- arg: previous (the head's hash as it was read), lines, hash (of the last of them), public_key?,
--      max_lines, max_bytes, abandoned_ms.
-- Reply: 'sealed', 'moved' or 'needs_key'.
--#include audit/trimming
--#include redis/raw_audit

local state = read_chain_state()
-- Only this script removes raw entries, so an unmoved head means that they are the ones read.
if (state.hash or string.rep('0', 64)) ~= arg.previous then return 'moved' end
if state.signed and not arg.public_key then return 'needs_key' end

-- Only sealed lines can be trimmed.
go_on_if_full()
if not state.long_line then
  -- Format 1 took no note of long entries, so any that is here now may be one.
  local newest = call('XREVRANGE', key.audit_raw, '+', '-', 'COUNT', 1)[1]
  call('HSET', key.audit_state, 'long_raw', newest and newest[1] or '0')
  state.long_line = digits(state.lines)
end
call('XTRIM', key.audit_raw, 'MAXLEN', digits(call('XLEN', key.audit_raw) - #arg.lines))
for _, line in ipairs(arg.lines) do
  state.lines, state.bytes, state.has_grown = state.lines + 1, state.bytes + #line, true
  call('XADD', key.audit_chain, digits(state.lines) .. '-0', 'line', line)
  if #line > LONG_ENTRY_BYTES then state.long_line = digits(state.lines) end
end
call('HSET', key.audit_state, 'lines', digits(state.lines), 'hash', arg.hash,
  'long_line', state.long_line)
if arg.public_key then call('HSET', key.audit_state, 'signed', 1, arg.public_key, 1) end
for field, since in pairs(state) do
  if since == '0' and string.match(field, '^waiting:') then
    call('HSET', key.audit_state, field, digits(now))
  end
end
trim(state)
return 'sealed'
