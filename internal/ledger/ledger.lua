-- ARGV[2] names one of the operations at the end. message.go describes the messages.
-- All times are by this server's clock, so the replicas' clocks need not agree.
local records, accounts, calls, members, replica = unpack(KEYS)
local id, operation = ARGV[1], ARGV[2]

local KEEP = 35 * 86400 -- seconds; longer than any month
local KEEP_REPLICA = 3600 -- seconds in which a message may be repeated
local FORGET = 600000 -- ms without a greeting, after which a replica is not counted
local CATCH_UP, SLOTS = 10000, 64 -- as in rate.go
local SAMPLE_EVERY = 60000 -- ms
local RECENT = 1000 -- bytes of a count's latest writers, which is some fifty of them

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

-- Quotas. q.used is the sum of the replicas' parts, and of q.restored: the use that was
-- carried over from an older count's snapshot, whose version is q.from. q.recent lists the
-- latest writers' parts as "ID=PART ", and q.inherited is that list from the snapshot.

-- recount starts a new count, in which all that q has used is restored from an older one.
local function recount(q, version)
  q.restored, q.inherited, q.from = q.used, q.recent, version
  q.since, q.samples, q.returned = math.max(now, q.since + 1), nil, nil
end

-- restore adds to q what a snapshot knows of an older count, which has been lost. Several
-- snapshots know of the same calls, so the latest replaces the others.
--
-- The snapshot may hold messages whose replies were lost, and which their replicas have
-- told again. q.returned has the part that q.restored holds for each such replica.
local function restore(q, known)
  if known.since >= q.since or known.version <= q.from or q.from == 0 and known.used <= q.restored then return end
  local used = q.used + known.used - q.restored
  for writer, part in string.gmatch(known.recent or '', '(%w+)=(%d+) ') do
    if q.returned and q.returned[writer] then used, q.returned[writer] = used - part + q.returned[writer], tonumber(part) end
  end
  q.used, q.restored, q.inherited, q.from = math.max(used, 0), known.used, known.recent, known.version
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

-- count makes a replica's part of q what it has spent, and what is held for its claims.
local function count(q, part, held)
  q.used = math.max(q.used + part.spent + held - part.counted, 0)
  part.held, part.counted = held, part.spent + held
end

-- reconcile brings a quota up to date with a replica's message, and returns it with that
-- replica's part, as its earlier messages have left it.
local function reconcile(m, told, account, part)
  local known = told.known
  local q = load(m.account, told.period, account)
    or {used = 0, restored = 0, from = 0, since = math.max(now, known.since + 1)}
  q.version = q.version or known.version
  if known.since == q.since and known.version > q.version then recount(q, q.version) end -- a failover set it back
  restore(q, known)
  q.limit, q.resets = told.limit, told.resets
  sample(q)
  if m.seq == 0 then return q, {counted = 0} end

  if not part or part.since ~= q.since then
    part = {since = q.since, seq = 0, held = 0, counted = known.mine}
    if known.since ~= q.since and (known.since > 0 or told.spent > 0) then
      part.counted = tonumber(string.match(q.inherited or '', id .. '=(%d+) ') or known.mine)
      if now - q.since < FORGET then -- by then every replica has sent its snapshot
        q.returned = q.returned or {}
        q.returned[id] = part.counted
      end
    end
  end
  if m.seq > part.seq then
    part.seq, part.spent, part.held, part.pending = m.seq, told.spent, math.min(part.held, m.pending), m.pending + m.credits
  end
  count(q, part, part.held)
  return q, part
end

-- Rates. As in rate.go, a log counts requests by the ms at which they leave its window.

-- loadRate gives each window its log with a replica's changes, and returns the first µs
-- at which spacing allows a turn.
local function loadRate(m, account)
  local due = micros
  if m.interval > 0 then
    due = math.max(micros - CATCH_UP, (tonumber(redis.call('HGET', calls, 'turn:' .. m.account) or '0') or 0) + m.interval)
  end
  for _, w in ipairs(m.windows) do
    local log = account.logs and account.logs[w.name] or {}
    for leaves, n in pairs(w.known or {}) do log[leaves] = math.max(log[leaves] or 0, n) end
    for leaves, n in pairs(w.unsent or {}) do log[leaves] = (log[leaves] or 0) + n end
    w.log = {}
    for leaves, n in pairs(log) do
      if leaves * 1000 > due and n > 0 then w.log[leaves] = n end
    end
  end
  return due
end

-- opens returns the first µs, from due on, at which a window has room for requests.
local function opens(w, due, requests)
  local held, firstToLeave = math.min(requests, w.limit), math.huge
  for leaves, n in pairs(w.log) do
    if leaves * 1000 > due then held, firstToLeave = held + n, math.min(firstToLeave, leaves * 1000) end
  end
  if held <= w.limit then return due end
  return opens(w, firstToLeave, requests)
end

-- takeTurn logs a claim's requests, and returns the next evenly spaced turn.
local function takeTurn(m, due)
  for _, w in ipairs(m.windows) do
    local slot = math.floor(w.span / SLOTS)
    local leaves = text(math.floor((math.floor(due / 1000) + w.span) / slot) * slot + slot)
    w.log[leaves] = (w.log[leaves] or 0) + m.requests
  end
  local following = due + math.min(m.requests * m.interval, KEEP * 1000000)
  if m.interval > 0 then write(calls, 'turn:' .. m.account, text(following - m.interval)) end
  return following
end

-- Messages

-- decide grants a claim from every quota and from the rate, or from none.
local function decide(m, account, counts, parts, due)
  if m.credits == 0 then return {} end
  if m.bound and account.wait.ends > now then return {outcome = 'wait'} end
  local held = {} -- never more than is pending, so a late or repeated claim adds nothing
  for i = #counts, 1, -1 do -- the month first, since it never ends before the day
    local q, part = counts[i], parts[i]
    held[i] = math.min(part.held + m.credits, part.pending)
    if q.used + held[i] - part.held > tonumber(q.limit) then return {outcome = 'quota', renews = q.resets} end
  end
  local reply = {outcome = 'granted'}
  if m.requests > 0 then
    for _, w in ipairs(m.windows) do
      if w.name ~= 'second' or m.requests > 1 then due = opens(w, due, m.requests) end
    end
    if due - micros > m.patience then return {outcome = 'rate', turn = due - micros} end
    reply.turn, reply.next = due - micros, takeTurn(m, due) - micros
  end
  for i, q in ipairs(counts) do count(q, parts[i], held[i]) end
  return reply
end

local function receive(m)
  m.quotas, m.windows = m.quotas or {}, m.windows or {}
  for _, told in ipairs(m.quotas) do
    if now < told.start or now >= told.resets then return {outcome = 'outdated'} end
  end
  local account, mine = read(accounts, 'account:' .. m.account), m.quotas[1] and m.seq > 0 and read(replica, m.account)
  if type(account.wait) ~= 'table' or m.wait.written > account.wait.written then account.wait = m.wait end
  local counts, parts = {}, {}
  for i, told in ipairs(m.quotas) do counts[i], parts[i] = reconcile(m, told, account, mine and mine[told.period]) end
  local due = loadRate(m, account)

  local reply, logs, snapshots = decide(m, account, counts, parts, due), {}, {}

  for i, q in ipairs(counts) do
    if mine then
      local others = string.gsub(q.recent or '', id .. '=%d+ ', '')
      q.recent, mine[m.quotas[i].period] = string.sub(id .. '=' .. text(parts[i].counted) .. ' ' .. others, 1, RECENT), parts[i]
    end
    save(m.account, m.quotas[i].period, account, q)
    snapshots[i] = {used = q.used, mine = parts[i].counted, recent = q.recent, since = q.since, version = q.version}
  end
  for _, w in ipairs(m.windows) do logs[w.name] = next(w.log) and w.log end
  account.logs = next(logs) and logs
  write(accounts, 'account:' .. m.account, account)
  if mine then write(replica, m.account, mine) end
  -- Operators can look an account up by its engines, until the period ends.
  for _, engine in ipairs(m.engines or {}) do
    local uses = read(accounts, 'engine:' .. engine)
    uses[m.account] = m.quotas[1] and m.quotas[#m.quotas].resets or now + KEEP * 1000
    write(accounts, 'engine:' .. engine, uses)
  end
  reply.wait, reply.next, reply.logs, reply.quotas = account.wait, reply.next or due - micros, account.logs, snapshots[1] and snapshots
  return reply
end

-- Operations

local reply = {}
if operation == 'set' then
  local name, period = ARGV[3], ARGV[4]
  local account = read(accounts, 'account:' .. name)
  local q = load(name, period, account)
  if q then
    q.used, reply.outcome = tonumber(ARGV[5]), 'changed'
    recount(q, math.max(tick, q.version or 0))
    save(name, period, account, q)
    write(accounts, 'account:' .. name, account)
  end
elseif operation == 'resume' then
  local names = read(accounts, 'engine:' .. ARGV[3])
  names[ARGV[3]] = true
  for name in pairs(names) do
    local account = read(accounts, 'account:' .. name)
    if type(account.wait) == 'table' and account.wait.ends > now then
      account.wait, reply.outcome = {written = math.max(now, account.wait.written + 1), ends = 0}, 'changed'
      write(accounts, 'account:' .. name, account)
    end
  end
else -- a replica's. The epoch names the data's life, so that replicas notice a loss.
  local epoch, replicas = string.match(redis.call('HGET', accounts, 'fleet') or '', '^(%w+) (%d+)$')
  if operation ~= 'account' or epoch ~= ARGV[3] then
    if operation == 'leave' then redis.call('ZREM', members, id) else redis.call('ZADD', members, text(now), id) end
    for _, gone in ipairs(redis.call('ZRANGEBYSCORE', members, '-inf', text(now - FORGET))) do redis.call('ZREM', members, gone) end
    epoch, replicas = epoch or id .. text(micros), text(#redis.call('ZRANGEBYSCORE', members, '-inf', '+inf'))
    redis.call('HSET', accounts, 'fleet', epoch .. ' ' .. replicas)
    for _, key in ipairs(KEYS) do keep(key) end
  end
  if operation == 'account' then reply = receive(cjson.decode(ARGV[4])) end
  reply.epoch, reply.replicas = epoch, replicas
end
reply.now = text(micros)
return {cjson.encode(reply)}
