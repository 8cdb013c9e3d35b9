-- A token bucket is one hash, which expires when it would be full:
--   format   the format's version
--   tokens   how many it had; and at, when that was, in microseconds
local key, rate, size, want = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])

local format, tokens, at = unpack(redis.call('HMGET', key, 'format', 'tokens', 'at'))
if format and format ~= '1' then
  return redis.error_reply('a bucket has format ' .. format .. ', and this version reads only 1')
end
local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]
tokens = format and math.min(size, tokens + math.max(0, now - at) * rate / 1e6) or size

local got = math.min(want, math.floor(tokens))
tokens = tokens - got
if got > 0 or now < tonumber(at or 0) then -- a refusal costs no sync, unless the clock went back
  redis.call('HSET', key, 'format', 1, 'tokens', tokens, 'at', now)
  redis.call('PEXPIREAT', key, math.ceil(now / 1e3 + (size - tokens) * 1e3 / rate))
end
return {got, got < want and math.ceil((1 - tokens) * 1e6 / rate) or 0}
