-- lease.lua describes the keys. The server's clock is the one that times leases.
local due, log_prefix = KEYS[1], ARGV[1] -- the logs are in the sorted set's slot

local time, orphans = redis.call('TIME'), {}
for _, name in ipairs(redis.call('ZRANGEBYSCORE', due, '-inf', time[1] * 1000 + math.floor(time[2] / 1000))) do
  if redis.call('HGET', log_prefix .. name, 'format') then
    orphans[#orphans + 1] = name
  else -- it has expired, and a writer would create it anew
    redis.call('ZREM', due, name)
  end
end
return orphans
