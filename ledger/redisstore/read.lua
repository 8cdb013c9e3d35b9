-- lease.lua describes the key. Answers the head, and then the entries.
local key, epoch, seq, limit, confirm = KEYS[1], ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4] == 'true'
local watching = ARGV[5] == 'true'
local OK, REFUSED, MAX_BYTES = 0, 1, 1048576

local format, last, head, expires, watched = unpack(redis.call('HMGET', key, 'format', 'last', 'head', 'expires', 'watched'))
if not format then
  return {seq == 0 and OK or REFUSED}
elseif format ~= '1' then
  return redis.error_reply('a log has format ' .. format .. ', and this version reads only 1')
end
-- WAIT covers only what comes before a write of its own connection, so here is
-- one that changes nothing. Neither line stops a read when memory has run out.
if confirm then redis.call('PEXPIREAT', key, expires) end
if not watched and watching then redis.pcall('HSET', key, 'watched', 1) end
if seq > 0 and (redis.call('HGET', key, ARGV[2]) or ''):sub(1, 8) ~= epoch then return {REFUSED} end

local answer, bytes = {OK, last, head, expires}, 0
for i = seq + 1, seq + limit do
  local entry = bytes < MAX_BYTES and redis.call('HGET', key, i)
  if not entry then break end
  answer[#answer + 1], bytes = entry, bytes + #entry
end
return answer
