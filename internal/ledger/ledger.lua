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

-- loadRate returns the next evenly spaced turn, in µs, and each window's log with a
-- replica's changes.
local function loadRate(m, account)
  local rate = {next = micros - CATCH_UP, logs = {}}
  if m.interval > 0 then
    rate.next = math.max(rate.next, (tonumber(redis.call('HGET', calls, 'turn:' .. m.account) or '0') or 0) + m.interval)
  end
  for i, w in ipairs(m.windows) do
    local log = account.logs and account.logs[w.name] or {}
    for leaves, n in pairs(w.known or {}) do log[leaves] = math.max(log[leaves] or 0, n) end
    for leaves, n in pairs(w.changes or {}) do log[leaves] = (log[leaves] or 0) + n end
    rate.logs[i] = log
  end
  return rate
end

local function firstTurn(m, rate, requests)
  local due = m.interval > 0 and rate.next or micros
  for i, w in ipairs(m.windows) do
    if w.name ~= 'second' or requests > 1 then due = opens(w, rate.logs[i], due, requests) end
  end
  return due
end

local function takeTurn(m, rate, due, requests)
  if m.interval > 0 then
    rate.next = due + math.min(requests * m.interval, KEEP * 1000000)
    write(calls, 'turn:' .. m.account, text(rate.next - m.interval))
  end
  for i, w in ipairs(m.windows) do
    local slot = math.floor(w.span / SLOTS)
    local leaves = text(math.floor((math.floor(due / 1000) + w.span) / slot) * slot + slot)
    rate.logs[i][leaves] = (rate.logs[i][leaves] or 0) + requests
  end
end

-- currentLogs returns the logs by name, without what can delay no later turn, or nil.
local function currentLogs(m, rate)
  local logs = {}
  for i, w in ipairs(m.windows) do
    local log = prune(rate.logs[i], (w.name == 'second' and rate.next or micros - CATCH_UP) / 1000)
    logs[w.name] = next(log) and log or nil
  end
  return next(logs) and logs or nil
end

-- Messages

-- decide grants a claim from every quota and from the rate, or from none.
local function decide(m, account, counts, parts, rate)
  local claim = m.claim
  if account.wait and claim.bound then return {outcome = 'wait'} end
  for i = #counts, 1, -1 do -- the month first, since it never ends before the day
    local q = counts[i]
    if q.used + claim.credits > tonumber(q.limit) then return {outcome = 'quota', renews = q.resets} end
  end
  local turn = 0
  if claim.requests > 0 then
    turn = firstTurn(m, rate, claim.requests) - micros
    if turn > claim.patience then return {outcome = 'rate', turn = turn} end
    takeTurn(m, rate, micros + turn, claim.requests)
  end
  for i, q in ipairs(counts) do
    q.used, parts[i].granted = q.used + claim.credits, parts[i].granted + claim.credits
  end
  return {outcome = 'granted', turn = turn}
end

-- noteEngines lets operators look an account up by its engines, until the period ends.
local function noteEngines(m)
  for _, engine in ipairs(m.engines or {}) do
    local uses = read(accounts, 'engine:' .. engine)
    uses[m.account] = m.quotas[1] and m.quotas[#m.quotas].resets or now + KEEP * 1000
    write(accounts, 'engine:' .. engine, uses)
  end
end

local function receive(m)
  m.quotas, m.windows = m.quotas or {}, m.windows or {}
  local mine = m.quotas[1] and read(replica, m.account) or {}
  for _, told in ipairs(m.quotas) do
    if now < told.start or now >= told.resets or m.round < (mine.round or 0) then return {outcome = 'outdated'} end
  end

  local account, counts, parts = read(accounts, 'account:' .. m.account), {}, {}
  account.wait = m.wait.set or account.wait
  if account.wait and account.wait <= math.max(now, m.wait.clear or 0) then account.wait = nil end
  for i, told in ipairs(m.quotas) do counts[i], parts[i] = reconcile(m, told, account, mine) end
  local rate = loadRate(m, account)

  local answer = m.claim and decide(m, account, counts, parts, rate) or {outcome = 'noted'}

  account.logs = currentLogs(m, rate)
  answer.wait, answer.next, answer.logs = account.wait, rate.next - micros, account.logs
  if m.quotas[1] then
    answer.quotas = {}
    for i, told in ipairs(m.quotas) do
      local q = counts[i]
      save(m.account, told.period, account, q)
      answer.quotas[told.period] = {used = q.used, mine = parts[i].granted + parts[i].rest, since = q.since, version = q.version}
    end
    mine.round, mine.seq = m.round, math.max(m.seq, mine.seq or 0)
    write(replica, m.account, mine)
  end
  write(accounts, 'account:' .. m.account, account)
  noteEngines(m)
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
if operation == 'account' then answer = receive(cjson.decode(ARGV[4])) end
return {text(micros), epoch, replicas, cjson.encode(answer)}
