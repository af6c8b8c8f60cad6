-- Starts every script.
-- ARGV: the key prefix, the arguments as one JSON object, a retry slot and an operation number.
-- Users' JSON travels inside that object as strings and is never decoded here: cjson would turn
-- [] into {} and round large integers.

-- Inside a function that takes `...`, Lua 5.1 hides this name behind one of its own.
local arg = cjson.decode(ARGV[2])

local clock = redis.call('TIME')
local now = tonumber(clock[1]) * 1000 + math.floor(tonumber(clock[2]) / 1000)
local now_text

-- Whole numbers as text, never with an exponent or a fraction. Printing a float is slow, and %d
-- takes only 32 bits on some builds.
local function digits(number)
  if number == now and now_text then return now_text end
  local is_small = type(number) == 'number' and number < 2 ^ 31 and number > -2 ^ 31
  return string.format(is_small and number % 1 == 0 and '%d' or '%.0f', number)
end
now_text = digits(now)

-- A transition changes many fields of a few hashes. Those changes are gathered, with false for a
-- deletion, and stored together: before a command that could tell, or else at the end.
local gathered, is_gathering, wrote = {}, false, false
-- A full Redis refuses only a script's first write, and only if that adds something. So while a
-- first write is put off, this names its hash.
local first_hash
local ADDS = { RPUSH = true, SET = true, XADD = true, ZADD = true }

local function store_gathered(name)
  local set, unset = {}, {}
  for field, value in pairs(gathered[name]) do
    if value then
      set[#set + 1] = field
      set[#set + 1] = value
    else
      unset[#unset + 1] = field
    end
  end
  gathered[name] = nil
  if set[1] then redis.call('HSET', name, unpack(set)) end
  if unset[1] then redis.call('HDEL', name, unpack(unset)) end
end

local function store_first_hash()
  if gathered[first_hash] then store_gathered(first_hash) end
  first_hash = nil
end

local function with_changes(changes, values, i, field, ...)
  if not field then return values end
  local changed = changes[field]
  if changed ~= nil then values[i] = changed and changed .. '' end
  return with_changes(changes, values, i + 1, ...)
end

-- A command may name a hash only as its first key.
local function call(command, name, ...)
  local changes = gathered[name]
  if changes then
    if command == 'HMGET' or command == 'HGET' then
      local values = with_changes(changes, redis.call('HMGET', name, ...), 1, ...)
      return command == 'HMGET' and values or values[1]
    end
    store_first_hash()
    if gathered[name] then store_gathered(name) end
  end
  return redis.call(command, name, ...)
end

local function gather_values(changes, field, value, ...)
  if not field then return end
  changes[field] = assert(value)
  return gather_values(changes, ...)
end

local function gather_deletions(changes, field, ...)
  if not field then return end
  changes[field] = false
  return gather_deletions(changes, ...)
end

-- HSET and HDEL may give no reply.
local function write(command, name, ...)
  local gather = command == 'HSET' and gather_values or command == 'HDEL' and gather_deletions
  if is_gathering and gather then
    if not wrote then first_hash = name end
    wrote, gathered[name] = true, gathered[name] or {}
    return gather(gathered[name], ...)
  end
  if first_hash and not ADDS[command] then store_first_hash() end
  wrote, first_hash = true, nil
  return call(command, name, ...)
end

local function as_fields(flat)
  local fields = {}
  for i = 1, #flat, 2 do
    fields[flat[i]] = flat[i + 1]
  end
  return fields
end

local function read_hash(name)
  return as_fields(call('HGETALL', name))
end

local function words(text)
  local list = {}
  for word in string.gmatch(text or '', '%S+') do
    list[#list + 1] = word
  end
  return list
end

-- Whether Redis has lost writes that this node was told of. See forge_shared.store.redis.marks.
local is_behind = false
-- The count, and when the last recovery began. A script that changes those forgets this.
local history
if arg.mark then
  local state = call('HMGET', key.history, 'mark:' .. arg.mark.node, 'floor', 'recovering',
    'count', 'restored_at')
  history = { state[4], state[5] }
  is_behind = tonumber(state[1] or state[2] or 0) < arg.mark.count
    -- Format 1 kept no marks, and a node works only once that format is gone, so it has come back.
    or (not state[1] and call('GET', key.format) == '1')
  if arg.mark.held_back and (is_behind or state[3]) then
    return redis.error_reply('WENTBACK Redis has gone back in time, and the fleet is recovering')
  end
end

local function new_mark(rise)
  local state = history or call('HMGET', key.history, 'count', 'restored_at')
  local count = digits((state[1] or 0) + rise)
  call('HSET', key.history, 'count', count, 'mark:' .. arg.mark.node, count)
  return { 'mark', count, state[2] or '0' }
end

-- A mark that shows a loss stays as it is, until its node has acted on that.
local function marked(reply)
  if arg.is_counted and not is_behind then reply[#reply + 1] = new_mark(1) end
  return reply
end

local OPERATION_LIFETIME_MS = '3600000'

-- What a retry is told, given the first reply. A script whose reply lets something happen replaces
-- this, to check that it still may.
local replay = function(reply) return reply end

-- Runs a transition, whose reply is a list of strings, unless this operation has already run.
-- A client takes a higher number for a slot only when it has stopped waiting for the last one, so
-- the slot's latest reply is all that a retry can need, and a lower number is a straggler.
local function once(transition)
  local slot, number = key.operation(ARGV[3]), tonumber(ARGV[4])
  local stored = call('GET', slot)
  if stored then
    local last = cjson.decode(stored)
    if last[1] == number then
      -- A write, so that a wait for replicas after this retry covers the first try too.
      call('PEXPIRE', slot, OPERATION_LIFETIME_MS)
      return marked(replay(last[2]))
    end
    if last[1] > number then return { 'abandoned' } end
  end
  is_gathering = true
  local reply = transition()
  is_gathering = false
  store_first_hash()
  for name in pairs(gathered) do store_gathered(name) end
  -- A wait for replicas covers only what precedes this connection's last write. An answer such as
  -- "already decided" rests on someone else's write, so it must write too.
  if wrote then
    call('SET', slot, cjson.encode({ number, reply }), 'PX', OPERATION_LIFETIME_MS)
    return marked(reply)
  elseif arg.barrier then
    call('SET', key.operation('barrier'), 1, 'PX', OPERATION_LIFETIME_MS)
  end
  return reply
end
