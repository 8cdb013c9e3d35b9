-- Answers nothing if it swapped, and otherwise the value that stands.
local key, old, new, expires = KEYS[1], ARGV[1], ARGV[2], ARGV[3]

local current = redis.call('GET', key)
if (current or '') ~= old then
  -- A write that changes nothing, so that WAIT covers the one that made the value.
  if current then redis.call('PEXPIREAT', key, redis.call('PEXPIRETIME', key)) end
  return {current}
elseif new == '' then
  redis.call('DEL', key)
else
  redis.call('SET', key, new, 'PXAT', expires)
end
return {}
