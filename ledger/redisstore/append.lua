-- Applies changes to logs of one shard, and answers a verdict for each.
-- lease.lua describes the keys. KEYS has the sorted set, and then the logs.
local due, channel = KEYS[1], ARGV[1]
local OK, REFUSED = 0, 1

local function name_of(key) return key:sub(#due - #'due' + #'log:' + 1) end

-- release is empty, "rest", or the pause until it is an orphan. Last come
-- the entries, each after its number.
local function apply(key, writer, after, release, new_expires, new_last, new_head, ...)
  local holder, held, last, expires, watched = unpack(redis.call('HMGET', key, 'writer', 'held', 'last', 'expires', 'watched'))
  local follows, repeats = held == '1' and last == after, last == new_last and (held == '1' or release ~= '')
  if holder ~= writer or not (follows or repeats) then return REFUSED end

  redis.call('HSET', key, 'last', new_last, 'head', new_head, ...)
  if release ~= '' then
    redis.call('HSET', key, 'held', 0)
    if release == 'rest' then
      redis.call('ZREM', due, name_of(key))
    else
      local time = redis.call('TIME')
      redis.call('ZADD', due, time[1] * 1000 + math.floor(time[2] / 1000) + release, name_of(key))
    end
  end
  if expires ~= new_expires then
    redis.call('HSET', key, 'expires', new_expires)
    redis.call('PEXPIREAT', key, new_expires)
  end
  if watched then redis.call('PUBLISH', channel, name_of(key)) end
  return OK
end

-- Each change is the number of its arguments, and then those.
local verdicts, at = {}, 2
for i = 2, #KEYS do
  local last = at + ARGV[at]
  verdicts[i - 1], at = apply(KEYS[i], unpack(ARGV, at + 1, last)), last + 1
end
return verdicts
