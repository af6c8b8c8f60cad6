-- Frees an Idempotency-Key, unless it has already been freed and used for another task.
-- arg: answer (names the key), task_id.

local answer = call('GET', key.answer(arg.answer))
if answer and cjson.decode(answer)[2] == arg.task_id then write('DEL', key.answer(arg.answer)) end
return {}
