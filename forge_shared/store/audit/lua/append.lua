-- Stores events that belong to no transition.
-- arg: writer, batch (its count of batches), events (pairs of AuditEvent JSON and age in ms).
-- Reply: none.
--#include redis/raw_audit

-- A node offers a batch until it hears back, which can be long after the connection gave up.
local mark = key.operation(arg.writer .. '-audit')
if tonumber(call('GET', mark) or 0) >= arg.batch then return end

for _, pair in ipairs(arg.events) do
  add_raw_audit({ 'event', pair[1], 'at', digits(now - pair[2]) })
end
call('SET', mark, digits(arg.batch), 'PX', OPERATION_LIFETIME_MS)
