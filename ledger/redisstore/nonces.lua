-- One shard of the nonces is one sorted set, so that it is lost whole or not at
-- all. Each nonce is scored by its request's time. Three more members describe it:
--   !format   minus the format's version, which stands for the layout of all keys
--   !horizon  requests before this time may be forgotten
--   !safe:ID:LOADS or !lossy:ID:LOADS, scored +inf: the server that last wrote, and whether that
--             could be lost. ID is its run_id and replication ID. LOADS may be absent.
local key, trust = KEYS[1], ARGV[1] -- safe, lossy, or recovered from lossy
local horizon_if_lost, horizon_if_new, retention = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local nonce, time, replicas_required = ARGV[5], tonumber(ARGV[6]), tonumber(ARGV[7])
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

-- The gateway's audit may be from before a restart or a promotion.
local replication, persistence = redis.call('INFO', 'replication'), redis.call('INFO', 'persistence')
local run_id = redis.call('INFO', 'server'):match('run_id:(%x+)')
local server = run_id .. replication:match('master_replid:(%x+)')
local lossy = trust == 'lossy' or not persistence:find('aof_enabled:1')
-- A backup, or a replica that writes can do without, may come back in this server's place.
local copied = tonumber(replication:match('connected_slaves:(%d+)')) > replicas_required

-- These change when the server takes data from another.
local function loads()
  local received = redis.call('INFO', 'stats'):match('total_net_repl_input_bytes:(%d+)')
  return received and received .. '/' .. (persistence:match('rdb_last_load_keys_loaded:(%d+)') or '')
end

-- A promotion changes the replication ID, and keeps the old one as the second. Creating
-- or freeing the backlog changes it too, and clears the second. That loses nothing, but
-- could hide an earlier promotion, which the loads then give away.
local function only_backlog_changed(on, loaded)
  return on:sub(1, #run_id) == run_id and not replication:find('master_replid2:0*[1-9a-f]') and loaded == loads()
end

local before, now = redis.call('ZRANGEBYSCORE', key, '+inf', '+inf')[1], (lossy or copied) and 'lossy' or 'safe'
local was, on, loaded = (before or ''):match('!(%a+):(%x+):?(.*)')
if before and on ~= server and (was == 'lossy' or lossy or trust == 'recovered') and not only_backlog_changed(on, loaded) then
  raise_horizon(horizon_if_lost)
end
local mark = before
if sweeping or was ~= now or on ~= server then mark = '!' .. now .. ':' .. server .. ':' .. (loads() or '') end
if before and before ~= mark then redis.call('ZREM', key, before) end
redis.call('ZADD', key, '+inf', mark)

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
