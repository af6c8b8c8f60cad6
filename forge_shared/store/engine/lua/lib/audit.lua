-- Appends raw audit events, which are sealed into the chain later.
--#include redis/raw_audit

local function add_field(entry, name, value)
  if value then entry[#entry + 1], entry[#entry + 2] = name, value end
end

-- `event` is an AuditEvent as JSON. The optional `fields`, a JSON object, joins the event's own.
-- With a task, the event takes the ids of the request that began the turn, and its next number.
local function audit(event, task, fields, duration_ms)
  local entry = { 'event', event, 'at', digits(now) }
  add_field(entry, 'fields', fields)
  if task then
    task.audit_seq = digits((task.audit_seq or 0) + 1)
    write('HSET', key.task(task.id), 'audit_seq', task.audit_seq)
    local top = task.audit_top
    if duration_ms then
      top = '{"duration_ms":' .. digits(duration_ms) .. (top and ',' .. top:sub(2) or '}')
    end
    add_field(entry, 'task_id', task.id)
    add_field(entry, 'correlation_id', task.correlation_id)
    add_field(entry, 'seq', task.audit_seq)
    add_field(entry, 'top', top)
  end
  add_raw_audit(entry)
end

local function audit_all(events, task)
  for _, event in ipairs(events or {}) do
    audit(event, task)
  end
end
