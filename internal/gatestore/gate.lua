-- ARGV[1] names one of the operations below, and ops.go says what each is for.
-- All times are by this server's clock, so the replicas' clocks need not agree.
local records, changes, replicas, calls = KEYS[1], KEYS[2], KEYS[3], KEYS[4]

local KEEP = 35 * 86400 -- seconds; longer than any month
local LIVE = 1200 -- ms without a poll, after which a replica is silent
local SILENT = 600000 -- ms without a poll, after which it is forgotten
local STREAK = 60000 -- ms for which a streak of failures counts

local clock = redis.call('TIME')
local micros = clock[1] * 1000000 + clock[2]
local now = math.floor(micros / 1000)

-- tostring would write large numbers with an exponent.
local function text(n) return string.format('%.0f', n) end

local function write(command, key, a, b)
  local added = redis.call(command, key, a, b)
  redis.call('EXPIRE', key, KEEP)
  return added
end

local function publish(field, value)
  write('HSET', records, field, value)
  write('ZADD', changes, text(now), field)
end

local ops = {}

function ops.poll(replica, since)
  local joined = write('ZADD', replicas, text(now), replica)
  if joined == 1 then
    since = '0'
    for _, field in ipairs(redis.call('ZRANGEBYSCORE', changes, '-inf', text(now - KEEP * 1000))) do
      redis.call('HDEL', records, field)
      redis.call('ZREM', changes, field)
    end
  end

  local live, silent, rank = 0, 0, 0
  local all = redis.call('ZRANGEBYSCORE', replicas, '-inf', '+inf', 'WITHSCORES')
  for i = 1, #all, 2 do
    local age = now - all[i + 1]
    if age > SILENT then
      redis.call('ZREM', replicas, all[i])
    elseif age > LIVE then
      silent = silent + 1
    else
      live = live + 1
      if all[i] < replica then rank = rank + 1 end
    end
  end

  local reply = {text(micros), text(joined), text(live), text(silent), text(rank)}
  for _, field in ipairs(redis.call('ZRANGEBYSCORE', changes, since, '+inf')) do
    reply[#reply + 1] = field
    reply[#reply + 1] = redis.call('HGET', records, field) or ''
  end
  return reply
end

function ops.leave(replica)
  redis.call('ZREM', replicas, replica)
  return {}
end

function ops.swap(engine, old, new)
  local stored = redis.call('HGET', records, 'suspension:' .. engine)
  if stored and stored ~= old then return {stored} end
  publish('suspension:' .. engine, new)
  redis.call('HDEL', calls, 'streaks:' .. engine)
  return {new}
end

function ops.queue(engine)
  publish('queue:' .. engine, text(now))
  return {}
end

function ops.streak(engine, replica, failures)
  local sum, kept = tonumber(failures), {}
  if sum > 0 then kept[1] = replica .. ',' .. failures .. ',' .. text(now) end
  local stored = redis.call('HGET', calls, 'streaks:' .. engine) or ''
  for other, n, at in string.gmatch(stored, '(%w+),(%d+),(%d+)') do
    if other ~= replica and now - at < STREAK then
      sum = sum + n
      kept[#kept + 1] = other .. ',' .. n .. ',' .. at
    end
  end
  write('HSET', calls, 'streaks:' .. engine, table.concat(kept, ' '))
  return {text(sum)}
end

function ops.turn(engine, interval, earliest, latest)
  local last = tonumber(redis.call('HGET', calls, 'turn:' .. engine) or '0') or 0
  local wait = math.max(last + interval - micros, tonumber(earliest))
  if wait > tonumber(latest) then return {text(wait), '0'} end
  write('HSET', calls, 'turn:' .. engine, text(micros + wait))
  return {text(wait), '1'}
end

function ops.charge(wanted)
  local quotas, charged = {}, tonumber(wanted)
  for i = 3, #ARGV, 8 do
    local field, limit, period, knownSince, known, lost, owed, reserve = unpack(ARGV, i, i + 7)
    local stored = redis.call('HGET', records, field) or ''
    local used, restored, since, resets = string.match(stored, '^%d+ (%d+) (%d+) (%d+) (%d+)$')
    if not resets or tonumber(resets) <= now then used, restored, since, resets = 0, 0, text(now), period end
    used, restored, known, lost = tonumber(used), tonumber(restored), tonumber(known), tonumber(lost)
    if resets == period then
      -- What a replica knows of a record that has been lost adds to this one. Several
      -- know of the same calls, so only the most that any knows is restored.
      if knownSince ~= since then known, lost = 0, math.max(lost, known) end
      used = math.max(used + math.max(lost - restored, 0), known) + owed
      restored = math.max(restored, lost)
    end
    if used + charged + reserve > tonumber(limit) then charged = 0 end
    local rest = text(restored) .. ' ' .. since .. ' ' .. resets
    quotas[#quotas + 1] = {field = field, stored = stored, limit = limit, used = used, rest = rest}
  end

  local reply = {charged == tonumber(wanted) and '1' or '0'}
  for _, q in ipairs(quotas) do
    local value = q.limit .. ' ' .. text(q.used + charged) .. ' ' .. q.rest
    if value ~= q.stored then publish(q.field, value) end
    reply[#reply + 1] = value
  end
  return reply
end

return ops[ARGV[1]](ARGV[2], ARGV[3], ARGV[4], ARGV[5])
