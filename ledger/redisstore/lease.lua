-- A log is one hash, so that it is lost whole or not at all:
--   format   the format's version
--   writer   the latest writer's epoch; and held, 1 until it releases
--   last     the last entry's epoch and sequence number
--   head     the state and the bytes; and expires, in ms
--   watched  present once a reader wants to hear of changes
--   1, 2, …  the entries: epoch, data
-- The sorted set has each log that has or needs a writer, scored by when it is an orphan.
local key, due = KEYS[1], KEYS[2]
local action, name, writer, term = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local OK, REFUSED = 0, 1

if action == 'delete' then
  redis.call('UNLINK', key)
  redis.call('ZREM', due, name)
  redis.call('PUBLISH', ARGV[3], name)
  return {OK}
end

local format, holder, held = unpack(redis.call('HMGET', key, 'format', 'writer', 'held'))
if format and format ~= '1' then
  return redis.error_reply('a log has format ' .. format .. ', and this version reads only 1')
end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

if action == 'renew' then
  if holder ~= writer or held ~= '1' then return {REFUSED} end
  redis.call('ZADD', due, now + term, name)
  return {OK}
end

if held == '1' and holder ~= writer and tonumber(redis.call('ZSCORE', due, name) or 0) > now then return {REFUSED} end
redis.call('ZADD', due, now + term, name)
redis.call('HSET', key, 'writer', writer, 'held', 1)
if not format then
  redis.call('HSET', key, 'format', 1, 'last', ARGV[5], 'head', ARGV[6], 'expires', ARGV[7])
  redis.call('PEXPIREAT', key, ARGV[7])
end
return {OK, unpack(redis.call('HMGET', key, 'last', 'head', 'expires'))}
