-- lease.lua describes the keys. From ARGV[6] on are the fields to set, starting
-- with last and expires. release is empty, "rest", or the pause until it is an orphan.
local key, due = KEYS[1], KEYS[2]
local name, writer, after, release, channel = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local new_last, new_expires = ARGV[7], ARGV[9]
local OK, REFUSED = 0, 1

local holder, held, last, expires, watched = unpack(redis.call('HMGET', key, 'writer', 'held', 'last', 'expires', 'watched'))
local follows, repeats = held == '1' and last == after, last == new_last and (held == '1' or release ~= '')
if holder ~= writer or not (follows or repeats) then return {REFUSED} end

redis.call('HSET', key, unpack(ARGV, 6))
if release ~= '' then
  redis.call('HSET', key, 'held', 0)
  if release == 'rest' then
    redis.call('ZREM', due, name)
  else
    local time = redis.call('TIME')
    redis.call('ZADD', due, time[1] * 1000 + math.floor(time[2] / 1000) + release, name)
  end
end
if expires ~= new_expires then redis.call('PEXPIREAT', key, new_expires) end
if watched then redis.call('PUBLISH', channel, name) end
return {OK}
