-- One shard of the nonces is one sorted set, so that it is lost whole or not at
-- all. Each nonce is scored by its request's time. Three more members describe it:
--   !format   minus the format's version, which stands for the layout of all keys
--   !horizon  requests before this time may be forgotten
--   !safe:ID or !lossy:ID, scored +inf: the server that last wrote, and whether it could lose that
local key, trust = KEYS[1], ARGV[1] -- safe, lossy, or recovered from lossy
local horizon_if_lost, horizon_if_new, retention = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local nonce, time = ARGV[5], tonumber(ARGV[6])
local sweeping = nonce == ''
local NEW, REPLAYED, FORGOTTEN = 0, 1, 2

local format = redis.call('ZSCORE', key, '!format')
if format and tonumber(format) ~= -1 then
  return redis.error_reply('the keys have format ' .. -tonumber(format) .. ', and this version reads only 1')
end
if retention == 0 then return {NEW, 0} end -- a store without a window asks only that

-- An empty removal. After it, a server that is out of memory lets the sweep free some.
if sweeping then redis.call('ZREMRANGEBYSCORE', key, 1, 0) end

local horizon = tonumber(redis.call('ZSCORE', key, '!horizon') or 0)
local function raise_horizon(to)
  horizon = math.max(horizon, to)
  redis.call('ZADD', key, horizon, '!horizon')
end

if not format then
  raise_horizon(horizon_if_new)
  redis.call('ZADD', key, -1, '!format')
end

-- A restart changes run_id, and a promotion the replication ID. The gateway's
-- audit may be from before either.
local server = redis.call('INFO', 'server'):match('run_id:(%x+)') .. redis.call('INFO', 'replication'):match('master_replid:(%x+)')
local lossy = trust == 'lossy' or not redis.call('INFO', 'persistence'):find('aof_enabled:1')
local before, now = redis.call('ZRANGEBYSCORE', key, '+inf', '+inf')[1], (lossy and '!lossy:' or '!safe:') .. server
if before and before ~= now then
  local was, on = before:match('!(%a+):(%x+)')
  if on ~= server and (was == 'lossy' or lossy or trust == 'recovered') then raise_horizon(horizon_if_lost) end
  redis.call('ZREM', key, before)
end
redis.call('ZADD', key, '+inf', now)

if sweeping then -- by the slower of two clocks, or one wrong gateway would stop all
  local cut = math.min(time, tonumber(redis.call('TIME')[1])) - retention
  raise_horizon(cut)
  redis.call('ZREMRANGEBYSCORE', key, 0, '(' .. cut)
elseif redis.call('ZSCORE', key, nonce) then
  return {REPLAYED, horizon}
elseif time < horizon then
  return {FORGOTTEN, horizon}
elseif lossy and trust ~= 'lossy' then
  return redis.error_reply('appendonly has been turned off')
else
  redis.call('ZADD', key, time, nonce)
end
return {NEW, horizon}
