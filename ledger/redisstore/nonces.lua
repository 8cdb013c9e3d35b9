-- One shard of the nonces is one sorted set, so that it is lost whole or not at
-- all. Each nonce is scored by its request's time. Three more members describe it:
--   !format   minus the format's version
--   !horizon  requests before this time may be forgotten
--   !on:ID    (scored +inf) the server that took writes which it could lose
local key, lossy, horizon_if_lost, horizon_if_new = KEYS[1], ARGV[1] == 'true', tonumber(ARGV[2]), tonumber(ARGV[3])
local nonce, time = ARGV[4], tonumber(ARGV[5])
local NEW, REPLAYED, FORGOTTEN = 0, 1, 2

local format, horizon = redis.call('ZSCORE', key, '!format'), tonumber(redis.call('ZSCORE', key, '!horizon') or 0)
local function raise_horizon(to)
  horizon = math.max(horizon, to)
  redis.call('ZADD', key, horizon, '!horizon')
end

if not format then
  raise_horizon(horizon_if_new)
  redis.call('ZADD', key, -1, '!format')
elseif tonumber(format) ~= -1 then
  return redis.error_reply('the nonces have format ' .. -tonumber(format) .. ', and this version reads only 1')
end

-- A restart changes run_id, and a promotion the replication ID.
local writer = redis.call('ZRANGEBYSCORE', key, '+inf', '+inf')[1]
if lossy or writer then
  local here = '!on:' .. redis.call('INFO', 'server'):match('run_id:(%x+)') .. redis.call('INFO', 'replication'):match('master_replid:(%x+)')
  if writer and writer ~= here then raise_horizon(horizon_if_lost) end
  if writer and (writer ~= here or not lossy) then redis.call('ZREM', key, writer) end
  if lossy then redis.call('ZADD', key, '+inf', here) end
end

if nonce == '' then -- a sweep
  raise_horizon(time)
  redis.call('ZREMRANGEBYSCORE', key, 0, '(' .. time)
elseif redis.call('ZSCORE', key, nonce) then
  return {REPLAYED, horizon}
elseif time < horizon then
  return {FORGOTTEN, horizon}
else
  redis.call('ZADD', key, time, nonce)
end
return {NEW, horizon}
