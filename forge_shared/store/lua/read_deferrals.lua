-- arg: ids. Reply: for each, its description, which is empty if it is gone.
--#include describe

local reply = {}
for i, id in ipairs(arg.ids) do reply[i] = describe(id) end
return reply
