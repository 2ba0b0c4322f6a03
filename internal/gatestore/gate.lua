-- Merges a replica's notes into those of each engine, and returns the engines whose
-- notes have changed since a time. Of two notes on one topic, the later one wins.
--
-- ARGV is that time, and then pairs of an engine and its notes. The reply is the
-- present time, and then such pairs. Times are this server's, in Unix milliseconds.
local health, news = KEYS[1], KEYS[2]
local KEEP = 35 * 86400 -- seconds

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- tostring would write large numbers with an exponent.
local function text(n) return string.format('%.0f', n) end

local function merge(lines)
  local latest, kept = {}, {}
  for line, topic, at, expires in string.gmatch(lines, '((%w+) (%d+) (%d+) [^\n]*)') do
    if tonumber(expires) > now and (not latest[topic] or tonumber(at) >= latest[topic].at) then
      latest[topic] = {at = tonumber(at), line = line}
    end
  end
  for _, note in pairs(latest) do kept[#kept + 1] = note.line end
  return table.concat(kept, '\n')
end

for i = 2, #ARGV, 2 do
  local engine = ARGV[i]
  redis.call('HSET', health, engine, merge((redis.call('HGET', health, engine) or '') .. '\n' .. ARGV[i + 1]))
  redis.call('ZADD', news, text(now), engine)
end

local reply, readsAll = {text(now)}, ARGV[1] == '0'
for _, engine in ipairs(redis.call('ZRANGEBYSCORE', news, ARGV[1], '+inf')) do
  local notes = redis.call('HGET', health, engine) or ''
  if readsAll and merge(notes) == '' then
    redis.call('HDEL', health, engine)
    redis.call('ZREM', news, engine)
  else
    reply[#reply + 1] = engine
    reply[#reply + 1] = notes
  end
end

if #ARGV > 1 or readsAll then
  redis.call('EXPIRE', health, KEEP)
  redis.call('EXPIRE', news, KEEP)
end
return reply
