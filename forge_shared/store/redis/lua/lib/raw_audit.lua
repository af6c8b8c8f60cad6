-- Adding to the audit trail's streams. Each has a note of its latest long entry, so that a reader
-- can take those that follow without measuring them.

local LONG_ENTRY_BYTES = 2048

-- `entry` is a flat list of names and values.
local function add_raw_audit(entry)
  local id, size = write('XADD', key.audit_raw, '*', unpack(entry)), 0
  for i = 2, #entry, 2 do size = size + #entry[i] end
  if size > LONG_ENTRY_BYTES then write('HSET', key.audit_state, 'long_raw', id) end
end
