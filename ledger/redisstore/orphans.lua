-- lease.lua describes the keys. The server's clock is the one that times leases.
-- The logs are in the sorted set's slot. Their prefix is declared as a key, which never exists,
-- so that a cluster says TRYAGAIN while the slot moves: a log on the other node would look expired.
local due, log_prefix = KEYS[1], KEYS[2]

local time, orphans = redis.call('TIME'), {}
for _, name in ipairs(redis.call('ZRANGEBYSCORE', due, '-inf', time[1] * 1000 + math.floor(time[2] / 1000))) do
  if redis.call('HGET', log_prefix .. name, 'format') then
    orphans[#orphans + 1] = name
  else -- it has expired, and a writer would create it anew
    redis.call('ZREM', due, name)
  end
end
return orphans
