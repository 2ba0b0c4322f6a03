-- Takes one writer's running totals for an engine and day, and adds to the stats
-- whatever has not been counted yet. Sending the same or older totals again changes
-- nothing, not even a TTL. docs/storage.md defines the terms. Besides those, the siblings
-- are the detail and the ledger, and a plain writer only adds to the hash with HINCRBY.
--
-- Three fields of the ledger tell whether the hash was lost:
--
--   queries  the hash's queries after the last write; a hash with fewer was lost
--   found    if the hash was there before its siblings: the server's run id, and
--            the hash's queries at that time
--   kept     set once a writer has shown that the hash outlived its siblings
--
-- A script that fails keeps its earlier writes, so only the last step writes. There is
-- no shebang because miniredis cannot parse one. script.go puts read.lua and rows.lua
-- first, and supplies the names in capitals.

-- The request:
--
--   acked          the totals that Valkey last acknowledged to this writer
--   growth         how far the totals are above acked
--   hashGrowth     hashOf(growth), as JSON
--   sureEpoch      the epoch in which all beyond both the mark and acked is new, or ''
--   ackedRun       the server process that acknowledged them; see run
--   oldBase, base  for a Follower, the base that it expects and the one to store
--
-- Each step follows as its hour's field, its minute or '', and its part of the growth.
local hashKey, detailKey, ledgerKey, minutesKey = unpack(KEYS)
local writer, ttl, totals, acked, growth, hashGrowth, sureEpoch, ackedRun, oldBase, base = unpack(ARGV, 1, 10)
local firstStep, hashFields = 11, { HASH_FIELDS }
local markField, baseField = 'm:' .. writer, 'b:' .. writer

-- 1. Read all three keys, which also keeps them equally fresh under LRU eviction.

local values = read(ledgerKey, 'sum', 'day', 'queries', 'epoch', 'found', markField, baseField, 's:' .. writer)
local ledger = {
  sum = values[1], day = values[2], queries = values[3], epoch = values[4], found = values[5],
  mark = values[6], base = values[7], seal = values[8],
}
values = read(detailKey, 'v', 'day', 'epoch', 'found', ARGV[firstStep])
local detail = { v = values[1], day = values[2], epoch = values[3], found = values[4], [ARGV[firstStep]] = values[5] }
local hash = read(hashKey, HASH_FIELDS) -- the first is queries
local mark, sum = ledger.mark or '', ledger.sum or ''
local queries, lastQueries = tonumber(hash[1] or '') or 0, tonumber(ledger.queries or '')
local intact = detail.day and detail.day == ledger.day and ledger.sum and hash[1] and lastQueries and queries >= lastQueries

if detail.v and detail.v ~= VERSION then reject(detailKey, 'has format ' .. detail.v .. ', which needs a newer release') end
if detail.epoch and not find(detail.epoch, '^%d+$') then reject(detailKey, 'holds a damaged epoch') end
if not intact or mark ~= acked or sum ~= detail.day then -- rows that agree need no check
  for _, row in ipairs({ mark, sum, ledger.day or '' }) do unpackRow(row, ledgerKey) end
  unpackRow(detail.day or '', detailKey)
end

-- run names this server process as "RUN_ID/ADDRESS", or is "-" if this user may not ask.
-- INFO is slow, so it is skipped while the interpreter's address in memory, which each
-- process picks at random, shows that the server is the one that last answered.
local run, address = ackedRun, '/' .. sub(tostring(redis), -12)
if run ~= '-' and sub(run, -#address) ~= address then
  local info = redis.pcall('INFO', 'server')
  local id = type(info) == 'string' and match(info, 'run_id:(%x+)')
  run = id and id .. address or '-'
end

-- 2. Find out which siblings were lost, and decide whether the totals may be stored.

local newLedger, newDetail, newMinutes, minuteBegun, lost = {}, {}, {}, false, {}
local epoch = math.max(tonumber(detail.epoch or '0'), tonumber(ledger.epoch or '') or 0)
local found = ledger.found or detail.found or nil
if detail.day and not ledger.sum then
  lost[1], epoch = 'ledger', epoch + 1
elseif ledger.sum and not detail.day then
  lost[1] = 'detail'
elseif not ledger.sum and queries > 0 and run ~= '-' then
  -- The hash is older than its siblings: either a plain writer began it, or both were
  -- evicted. Only a writer with acknowledged calls can tell which, so store found for it.
  found = format('%s %d', match(run, '%x+'), queries)
end
epoch = format('%d', epoch)

local disposition = 'written'
if ledger.seal then
  disposition = 'sealed'
elseif base ~= '' and ledger.base ~= base and (ledger.base or '') ~= oldBase then
  disposition = 'rebased'
elseif sureEpoch ~= '' and sureEpoch ~= epoch then
  -- The epoch is a fencing token. Without it, a late copy of a request could claim
  -- its calls as new again after the ledger was lost.
  disposition = 'stale'
end
if disposition ~= 'written' then
  acked, growth = mark, '' -- nothing is counted, but lost keys are still rebuilt
elseif base ~= '' and base ~= ledger.base then
  newLedger[baseField] = base
end

-- 3. Work out the new rows. Normally behind, ahead and gap are all empty, and every row
-- simply rises by the growth.

local behind = above(acked, mark) -- acknowledged calls, whose mark a failover or an eviction took
local ahead = above(mark, acked) -- calls that an earlier copy of this request has counted
local gap = above(detail.day or '', sum) -- calls in the day whose marks went with a lost ledger
gap = add(gap, above(above(ledger.day or '', sum), gap)) -- going by the higher copy of the day

-- The gap may hold this writer's acknowledged calls, and unless it is sure, its later ones too.
local counted = add(ahead, sureEpoch == '' and above(gap, behind) or '') -- growth that the day may have
local restored, fresh = above(behind, gap), above(growth, counted) -- old and new calls that it lacks
local rise, dayRise = add(behind, above(growth, ahead)), add(restored, fresh) -- of the mark, and of the day
local newSum = add(sum, rise, ledgerKey)
local day = gap == '' and newSum or add(add(sum, gap), dayRise)
if behind ~= '' then table.insert(lost, 'acknowledged writes') end

-- Only fresh calls count towards an hour and a minute. Those of restored ones are unknown.
for step = firstStep, fresh ~= '' and #ARGV or 0, 3 do
  local hour, minute, part = unpack(ARGV, step, step + 2)
  part, counted = above(part, counted), above(counted, part)
  if part ~= '' then
    newDetail[hour] = add(newDetail[hour] or detail[hour] or read(detailKey, hour)[1] or '', part, detailKey)
  end
  if part ~= '' and minute ~= '' then
    -- The fields form a ring, so this one may hold an earlier minute, or a later one.
    local field = format('%d', minute % KEPT_MINUTES)
    local held, row = match(newMinutes[field] or read(minutesKey, field)[1] or '', '^(%d+)|(.*)')
    if not held or tonumber(held) <= tonumber(minute) then
      newMinutes[field] = minute .. '|' .. add(held == minute and row or '', part, minutesKey)
      minuteBegun = minuteBegun or held ~= minute
    end
  end
end

-- 4. Work out what the hash lacks. Normally that is the day's rise.

local increments = growth ~= '' and dayRise == growth and cjson.decode(hashGrowth) or hashOf(dayRise)
if not intact or restored ~= '' then
  local whole, restoredCalls, oldDay = hashOf(day), hashOf(restored)[1], detail.day or ledger.sum
  local foundRun, foundQueries = match(found or '', '^(%x+) (%d+)$')
  local hashLost = not hash[1] and (oldDay or '') ~= '' or queries < (lastQueries or 0)
  if hashLost and (not hash[1] or oldDay == ledger.day) then
    increments = whole -- whatever the hash holds now came from plain writers, after it was lost
  elseif not hashLost and not ledger.mark and restoredCalls > 0 and foundRun
    and foundRun == match(ackedRun, '%x+') and restoredCalls <= tonumber(foundQueries) then
    -- The hash outlived its siblings on the server that acknowledged these calls, so it kept them.
    increments, newLedger.kept = hashOf(fresh), '1'
  end
  if queries + increments[1] < whole[1] then
    hashLost = true -- it is short by an unknown part of the day, so it becomes the day
    for i, field in ipairs(hashFields) do increments[i] = whole[i] - (tonumber(hash[i] or '') or 0) end
  end
  if hashLost then
    table.insert(lost, 'hash')
    found = found and ''
  end
  -- These two must outlive the loss of either sibling.
  if epoch ~= '0' then newLedger.epoch, newDetail.epoch = epoch, epoch end
  newLedger.found, newDetail.found, newDetail.v = found, found, VERSION
end

-- 5. Write. A full server refuses only a script's first write, and never an EXPIRE,
-- so an HSET must come first.

-- store sets the fields and, if it is given seconds, the TTL.
local function store(key, fields, seconds)
  local args = {}
  for field, value in pairs(fields) do args[#args + 1], args[#args + 2] = field, value end
  if #args == 0 then return end
  redis.call('HSET', key, unpack(args))
  if seconds then redis.call('EXPIRE', key, seconds) end
end

if rise ~= '' or not intact and (day ~= '' or detail.day or ledger.sum) then
  -- Fail now if adding to the hash would fail halfway.
  for i, field in ipairs(hashFields) do
    local value = hash[i] or '0'
    if value ~= '0' and not find(value, '^%-?[1-9]%d*$') then reject(hashKey, 'has a non-integer ' .. field) end
    if #value > 18 and math.abs(value + increments[i]) > 9.2e18 then reject(hashKey, 'would overflow ' .. field) end
  end
  local allowed = redis.acl_check_cmd
  if allowed and not allowed('HINCRBY', hashKey, 'f', '1') then error('NOPERM this user may not run HINCRBY', 0) end
  if allowed and not allowed('EXPIRE', hashKey, '1') then error('NOPERM this user may not run EXPIRE', 0) end

  if rise ~= '' then newLedger[markField] = add(totals, above(ahead, growth)) end -- max(totals, mark)
  newLedger.sum, newLedger.day, newDetail.day = newSum, day, day
  newLedger.queries = format('%d', queries + increments[1])
  -- The ledger and the minutes last for hours, so renewing them once a minute is enough.
  store(ledgerKey, newLedger, (minuteBegun or not intact) and LEDGER_TTL)
  store(detailKey, newDetail, ttl)
  store(minutesKey, newMinutes, minuteBegun and MINUTES_TTL)
  for i, field in ipairs(hashFields) do
    if increments[i] ~= 0 or not hash[i] then redis.call('HINCRBY', hashKey, field, format('%d', increments[i])) end
  end
  redis.call('EXPIRE', hashKey, ttl)
else
  store(ledgerKey, newLedger, LEDGER_TTL) -- a base, or found, may have changed alone
end

local held = disposition == 'sealed' and mark or disposition == 'rebased' and ledger.base or ''
return { disposition, epoch, run, table.concat(lost, ', '), held }
