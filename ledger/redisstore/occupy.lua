-- A quota's places are one JSON value, which expires with its last lease:
--   {"format": 1, "holders": {HOLDER: {"count": …, "serial": …, "ends": ms}}}
local key, holder = KEYS[1], ARGV[1]
local serial, keep, more, limit, lease = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])

local places = cjson.decode(redis.call('GET', key) or '{"format": 1, "holders": {}}')
if places.format ~= 1 then
  return redis.error_reply('a quota has format ' .. tostring(places.format) .. ', and this version reads only 1')
end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local taken, last_end = keep, now + lease
for name, claim in pairs(places.holders) do
  if claim.ends <= now then
    places.holders[name] = nil
  elseif name ~= holder then
    taken, last_end = taken + claim.count, math.max(last_end, claim.ends)
  elseif claim.serial >= serial then
    return {0}
  end
end

local got = math.max(0, math.min(more, limit - taken))
places.holders[holder] = {count = keep + got, serial = serial, ends = now + lease}
redis.call('SET', key, cjson.encode(places), 'PXAT', last_end)
return {got}
