-- ARGV[1] names one of the operations at the end. exchange.go describes the messages.
-- All times are by this server's clock, so the replicas' clocks need not agree.
local records, accounts, calls, members, replica = unpack(KEYS)

local KEEP = 35 * 86400 -- seconds; longer than any month
local KEEP_REPLICA = 3600 -- seconds in which a message may be repeated
local FORGET = 600000 -- ms without a greeting, after which a replica is not counted
local CATCH_UP, SLOTS = 10000, 64 -- as in rate.go
local SAMPLE_EVERY = 60000 -- ms

local clock = redis.call('TIME')
local micros = clock[1] * 1000000 + clock[2]
local now = math.floor(micros / 1000)
local tick = math.floor(micros / 100) -- for versions; cjson keeps 14 digits

-- tostring would write large numbers with an exponent.
local function text(n) return string.format('%.0f', n) end

-- A field that is missing or damaged reads as empty.
local function read(key, field)
  local stored = redis.call('HGET', key, field)
  if not stored then return {} end
  local ok, value = pcall(cjson.decode, stored)
  return ok and type(value) == 'table' and value or {}
end

local function keep(key) redis.call('EXPIRE', key, key == replica and KEEP_REPLICA or KEEP) end

-- Greetings renew the expiry, so only a new field needs to set it.
local function write(key, field, value)
  if type(value) == 'table' then value = next(value) and cjson.encode(value) or '{}' end
  if redis.call('HSET', key, field, value) == 1 then keep(key) end
end

-- Quotas

-- recount starts a new count, in which all that q has used is restored from an older one.
local function recount(q, version)
  q.restored, q.from, q.since, q.samples = q.used, version, math.max(now, q.since + 1), nil
end

-- restore adds to q what a snapshot knows of an older count, which has been lost. Several
-- snapshots know of the same calls, so the latest replaces the others.
local function restore(q, known)
  if known.since < q.since and known.version > q.from and (q.from > 0 or known.used > q.restored) then
    q.used, q.restored, q.from = math.max(q.used + known.used - q.restored, 0), known.used, known.version
  end
end

-- load returns a current quota, or nil. Each is stored twice, in case a cache evicts one key.
local function load(name, period, account)
  local copy = account[period]
  if type(copy) ~= 'table' or (tonumber(copy.resets) or 0) <= now then copy = nil end
  local record = redis.call('HGET', records, period .. ':' .. name) or ''
  local limit, used, restored, since, resets = string.match(record, '^(%d+) (%d+) (%d+) (%d+) (%d+)$')
  if not resets or tonumber(resets) <= now then return copy end

  local q = {from = 0}
  if copy and copy.since == tonumber(since) then q = copy end
  q.limit, q.used, q.restored, q.since, q.resets = limit, tonumber(used), tonumber(restored), tonumber(since), tonumber(resets)
  if copy then restore(q, copy) end
  return q
end

local function save(name, period, account, q)
  q.version = math.max(tick, (q.version or 0) + 1)
  account[period] = q
  write(records, period .. ':' .. name, table.concat({q.limit, text(q.used), text(q.restored), text(q.since), text(q.resets)}, ' '))
end

-- sample notes q's use for the forecast. The older the samples, the fewer are kept.
local function sample(q)
  local all = q.samples or {}
  if all[1] and now - all[1].at < SAMPLE_EVERY then return end
  q.samples = {{at = now, used = q.used}}
  for i, s in ipairs(all) do
    local older = all[i + 1]
    if not older or now - older.at > 2 * (now - q.samples[#q.samples].at) + SAMPLE_EVERY then table.insert(q.samples, s) end
  end
end

-- reconcile brings a quota up to date with a replica's message, and returns it with that
-- replica's part. mine is what the replica's earlier messages have left.
local function reconcile(m, told, account, mine)
  local known = told.known
  local q = load(m.account, told.period, account)
    or {used = 0, restored = 0, from = 0, since = math.max(now, known.since + 1)}
  q.version = q.version or known.version
  if known.since == q.since and known.version > q.version then recount(q, q.version) end -- a failover set it back
  restore(q, known)
  q.limit, q.resets = told.limit, told.resets
  sample(q)

  local part, latest = mine[told.period], m.seq > (mine.seq or 0)
  if not part or part.since ~= q.since then
    part, latest = {since = q.since, granted = told.granted, rest = known.mine - told.granted}, true
  end
  local before = part.granted + part.rest
  if m.round > (mine.round or 0) then part.granted = told.granted end
  if latest then part.rest = told.rest end
  q.used = math.max(q.used + part.granted + part.rest - before, 0)
  mine[told.period] = part
  return q, part
end

-- Rates. As in rate.go, a log counts requests by the ms at which they leave its window.

local function prune(log, by)
  local kept = {}
  for leaves, n in pairs(log) do
    if tonumber(leaves) > by and n > 0 then kept[leaves] = n end
  end
  return kept
end

-- opens returns the first µs, from due on, at which a window has room for requests.
local function opens(w, log, due, requests)
  local excess, times = math.min(requests, w.limit) - w.limit, {}
  for leaves, n in pairs(prune(log, due / 1000)) do
    excess = excess + n
    table.insert(times, tonumber(leaves))
  end
  if excess <= 0 then return due end
  table.sort(times)
  for _, leaves in ipairs(times) do
    excess = excess - log[text(leaves)]
    if excess <= 0 then return leaves * 1000 end
  end
end

local function account(m)
  local name, claim, quotas, windows = m.account, m.claim, m.quotas or {}, m.windows or {}
  local mine = quotas[1] and read(replica, name) or {}
  for _, told in ipairs(quotas) do
    if now < told.start or now >= told.resets or m.round < (mine.round or 0) then return {outcome = 'outdated'} end
  end

  local stored, answer = read(accounts, 'account:' .. name), {outcome = 'noted'}
  stored.wait = m.wait.set or stored.wait
  if stored.wait and stored.wait <= math.max(now, m.wait.clear or 0) then stored.wait = nil end
  answer.wait = stored.wait

  local counts, parts = {}, {}
  for i, told in ipairs(quotas) do
    counts[i], parts[i] = reconcile(m, told, stored, mine)
    if claim and counts[i].used + claim.credits > tonumber(told.limit) then answer.short_for = told.resets end
  end

  local requests, due, logs = claim and claim.requests or 0, micros, {}
  local free = micros - CATCH_UP
  if m.interval > 0 then
    free = math.max(free, (tonumber(redis.call('HGET', calls, 'turn:' .. name) or '0') or 0) + m.interval)
    due = free
  end
  for i, w in ipairs(windows) do
    local log = stored.logs and stored.logs[w.name] or {}
    for leaves, n in pairs(w.known or {}) do log[leaves] = math.max(log[leaves] or 0, n) end
    for leaves, n in pairs(w.changes or {}) do log[leaves] = (log[leaves] or 0) + n end
    if requests > (w.name == 'second' and 1 or 0) then due = opens(w, log, due, requests) end
    logs[i] = log
  end
  answer.turn = math.min(due - micros, 1e13)

  if not claim then
  elseif stored.wait and claim.bound then answer.outcome = 'wait'
  elseif answer.short_for then answer.outcome = 'quota'
  elseif requests > 0 and answer.turn > claim.patience then answer.outcome = 'rate'
  else
    answer.outcome = 'granted'
    for i, q in ipairs(counts) do
      q.used, parts[i].granted = q.used + claim.credits, parts[i].granted + claim.credits
    end
    if requests > 0 and m.interval > 0 then
      free = due + math.min(requests * m.interval, KEEP * 1000000)
      write(calls, 'turn:' .. name, text(free - m.interval))
    end
    for i, w in ipairs(windows) do
      local slot = math.floor(w.span / SLOTS)
      local leaves = text(math.floor((math.floor(due / 1000) + w.span) / slot) * slot + slot)
      logs[i][leaves] = (logs[i][leaves] or 0) + requests
    end
  end
  answer.next = free - micros

  stored.logs = nil
  for i, w in ipairs(windows) do
    local log = prune(logs[i], (w.name == 'second' and free or micros - CATCH_UP) / 1000)
    if next(log) then
      stored.logs = stored.logs or {}
      stored.logs[w.name] = log
    end
  end
  answer.logs = stored.logs

  for i, told in ipairs(quotas) do
    local q = counts[i]
    save(name, told.period, stored, q)
    answer.quotas = answer.quotas or {}
    answer.quotas[told.period] = {used = q.used, mine = parts[i].granted + parts[i].rest, since = q.since, version = q.version}
  end
  write(accounts, 'account:' .. name, stored)
  if quotas[1] then
    mine.round, mine.seq = m.round, math.max(m.seq, mine.seq or 0)
    write(replica, name, mine)
  end

  -- Operators look quotas up by engine. An engine's use of an account lapses with the period.
  for _, engine in ipairs(m.engines or {}) do
    local uses = read(accounts, 'engine:' .. engine)
    uses[name] = quotas[1] and quotas[#quotas].resets or now + KEEP * 1000
    write(accounts, 'engine:' .. engine, uses)
  end
  return answer
end

-- An operator's operations answer with nothing if they changed nothing.

if ARGV[1] == 'set' then
  local name, period = ARGV[2], ARGV[3]
  local stored = read(accounts, 'account:' .. name)
  local q = load(name, period, stored)
  if not q then return {} end
  q.used = tonumber(ARGV[4])
  recount(q, math.max(tick, q.version or 0))
  save(name, period, stored, q)
  write(accounts, 'account:' .. name, stored)
  return {name}
end

if ARGV[1] == 'resume' then
  local names, cleared = read(accounts, 'engine:' .. ARGV[2]), {}
  names[ARGV[2]] = true
  for name in pairs(names) do
    local stored = read(accounts, 'account:' .. name)
    if stored.wait and stored.wait > now then
      stored.wait = nil
      write(accounts, 'account:' .. name, stored)
      table.insert(cleared, name)
    end
  end
  return cleared
end

-- A replica's operations. The epoch names the data's life, so that replicas notice a loss.

local operation, id, answer = ARGV[1], ARGV[2], {outcome = 'noted'}
local epoch, replicas = string.match(redis.call('HGET', accounts, 'fleet') or '', '^(%w+) (%d+)$')
if operation ~= 'account' or epoch ~= ARGV[3] then
  if operation == 'leave' then redis.call('ZREM', members, id) else redis.call('ZADD', members, text(now), id) end
  for _, gone in ipairs(redis.call('ZRANGEBYSCORE', members, '-inf', text(now - FORGET))) do redis.call('ZREM', members, gone) end
  epoch, replicas = epoch or id .. text(micros), text(#redis.call('ZRANGEBYSCORE', members, '-inf', '+inf'))
  redis.call('HSET', accounts, 'fleet', epoch .. ' ' .. replicas)
  for _, key in ipairs(KEYS) do keep(key) end
end
if operation == 'account' then answer = account(cjson.decode(ARGV[4])) end
return {text(micros), epoch, replicas, cjson.encode(answer)}
