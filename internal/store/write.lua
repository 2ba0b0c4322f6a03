-- Takes one writer's running totals for an engine and day, and adds to the
-- stats whatever has not been counted yet. Sending the same or older totals
-- again changes nothing. docs/storage.md defines the terms. Besides those, the
-- siblings are the detail and the ledger, and a plain writer is a program that only
-- adds to the hash with HINCRBY. For each column, the script works out:
--
--   top  = max(day, sum, the ledger's copy of day)
--   mark = max(mark, value)      sum grows by as much as the mark did
--   day  = max(top + new, sum)   the hash grows by day - top
--
-- Normally day equals sum. After an eviction of the ledger, sum lacks the marks of
-- writers that have ended, and that gap would swallow later calls. So day also grows
-- by new: the part of a write beyond both the mark and the acknowledged totals.
--
-- Three fields of the ledger tell whether the hash was lost:
--
--   queries  the hash's queries after the last write; a hash with fewer was lost
--   found    if the hash was there before its siblings: the server's run id, and
--            the hash's queries at that time
--   kept     set once a writer has shown that the hash outlived its siblings
--
-- Start reading at the end of this file. A script that fails keeps its earlier
-- writes, so only commit writes, and only after its checks. There is no shebang
-- because miniredis cannot parse one. script.go puts the other files before this
-- one, and supplies the names in capitals.

-- readDay returns what is stored. Reading all three keys on every write also
-- keeps them equally fresh for a server that evicts the least recently used.
local function readDay()
  local ledger = read(ledgerKey, 'sum', markField, baseField, 's:' .. writer, 'day', 'queries')
  local detail = read(detailKey, 'v', 'day', 'epoch', ARGV[firstStep])
  local hash = read(hashKey, HASH_FIELDS)
  if detail[1] and detail[1] ~= VERSION then reject(detailKey, 'has format ' .. detail[1] .. ', which needs a newer release') end
  if detail[3] and not find(detail[3], '^%d+$') then reject(detailKey, 'holds a damaged epoch') end
  return {
    sum = ledger[1], mark = ledger[2], base = ledger[3], sealed = ledger[4],
    dayCopy = ledger[5], lastQueries = tonumber(ledger[6] or ''),
    day = detail[2], epoch = detail[3] or '0', firstHour = detail[4] or '',
    hash = hash, queries = tonumber(hash[1] or ''),
  }
end

-- isIntact reports whether the keys are as this script last left them, apart
-- from what plain HINCRBY writers have added to the hash.
local function isIntact(stored)
  return stored.day and stored.day == stored.dayCopy and stored.sum
    and stored.lastQueries and (stored.queries or -1) >= stored.lastQueries
end

-- serverRun returns "RUN_ID/ADDRESS", or "-" if this user may not ask. INFO is
-- slow, so it is skipped while the interpreter's address in memory, which each
-- process picks at random, shows that the server is the one that last answered.
local function serverRun()
  local address = '/' .. sub(tostring(redis), -12)
  if ackedRun == '-' or sub(ackedRun, -#address) == address then return ackedRun end
  local info = redis.pcall('INFO', 'server')
  local id = type(info) == 'string' and match(info, 'run_id:(%x+)')
  return id and id .. address or '-'
end

-- decide returns the disposition. Only 'written' lets the request change anything.
local function decide(stored)
  if stored.sealed then return 'sealed' end
  if base ~= '' and stored.base ~= base and (stored.base or '') ~= oldBase then return 'rebased' end
  -- The epoch is a fencing token. Without it, a late copy of a request could claim
  -- its calls as new again after the ledger was lost.
  if sureEpoch ~= '' and sureEpoch ~= stored.epoch then return 'stale' end
  return 'written'
end

-- A change is what to store. It has the packed rows sum, day and mark, the hash's
-- increments, and periods, which has each step's growth at its place in ARGV.
-- Its lists ledger and detail have any other fields to set. All may be absent.

-- usualChange is the fast path, for when the keys are intact and the mark equals
-- acked. The growth that the writer sent is then right, and no row is unpacked.
local function usualChange(stored)
  if growth == '' then return {} end
  local sum = addPacked(stored.sum, growth, ledgerKey)
  return {
    sum = sum, day = stored.day == stored.sum and sum or addPacked(stored.day, growth, detailKey),
    mark = ARGV[#ARGV - 1], increments = { unpack(ARGV, firstIncrement, firstStep - 1) }, periods = ARGV,
  }
end

-- addToPeriods returns the rows of the hours and of the minutes that have grown,
-- by field, and whether a minute has begun.
local function addToPeriods(stored, periods)
  local hours, minutes, begun = {}, {}, false
  for step = firstStep, #ARGV, stepArgs do
    local hourField, minute, more = ARGV[step], ARGV[step + 1], periods[step + 3] or ''
    if more ~= '' then
      local row = hours[hourField] or step == firstStep and stored.firstHour or read(detailKey, hourField)[1]
      hours[hourField] = addPacked(row, more, detailKey)
    end
    if more ~= '' and minute ~= '' then
      -- The fields form a ring, so this one may hold an earlier minute, or a later one.
      local field = format('%d', minute % KEPT_MINUTES)
      local held, row = match(minutes[field] or read(minutesKey, field)[1] or '', '^(%d+)|(.*)')
      if held == minute then
        minutes[field] = minute .. '|' .. addPacked(row, more, minutesKey)
      elseif not held or tonumber(held) < tonumber(minute) then
        minutes[field], begun = minute .. '|' .. more, true
      end
    end
  end
  return hours, minutes, begun
end

-- checkHash fails now if adding to the hash would fail halfway.
local function checkHash(fields, values, increments)
  for i = 1, #fields do
    local value = values[i]
    if value and value ~= '0' then
      if not find(value, '^%-?[1-9]%d*$') then reject(hashKey, 'has a non-integer ' .. fields[i]) end
      if #value > 18 and math.abs(value + increments[i]) > 9.2e18 then reject(hashKey, 'would overflow ' .. fields[i]) end
    end
  end
  local allowed = redis.acl_check_cmd
  if allowed and not allowed('HINCRBY', hashKey, 'f', '1') then error('NOPERM this user may not run HINCRBY', 0) end
  if allowed and not allowed('EXPIRE', hashKey, '1') then error('NOPERM this user may not run EXPIRE', 0) end
end

-- commit stores a change. A full server refuses only a script's first write, and
-- never an EXPIRE, so an HSET must come first.
local function commit(stored, change)
  local call, increments, others = redis.call, change.increments, change.ledger or {}
  if not change.day then
    if #others > 0 then
      call('HSET', ledgerKey, unpack(others))
      call('EXPIRE', ledgerKey, LEDGER_TTL)
    end
    return
  end
  local fields = { HASH_FIELDS }
  checkHash(fields, stored.hash, increments)
  local hours, minutes, begun = addToPeriods(stored, change.periods)

  local queries = format('%d', (stored.queries or 0) + increments[1])
  if change.mark then
    call('HSET', ledgerKey, 'sum', change.sum, 'day', change.day, 'queries', queries, markField, change.mark, unpack(others))
  else
    call('HSET', ledgerKey, 'sum', change.sum, 'day', change.day, 'queries', queries, unpack(others))
  end
  others = change.detail or {}
  for field, row in pairs(hours) do put(others, field, row) end
  call('HSET', detailKey, 'day', change.day, unpack(others))
  for field, row in pairs(minutes) do call('HSET', minutesKey, field, row) end
  for i = 1, #fields do
    if increments[i] ~= '0' or not stored.hash[i] then call('HINCRBY', hashKey, fields[i], increments[i]) end
  end

  call('EXPIRE', hashKey, ttl)
  call('EXPIRE', detailKey, ttl)
  -- These two last for hours, so renewing them once a minute is enough.
  if begun or change.detail then call('EXPIRE', ledgerKey, LEDGER_TTL) end
  if begun then call('EXPIRE', minutesKey, MINUTES_TTL) end
end

-- The steps.

local stored, run = readDay(), serverRun()
local intact, disposition, change = isIntact(stored), decide(stored), nil
if intact and disposition ~= 'written' then
  change = {}
elseif intact and (stored.mark or '') == acked and (stored.day == stored.sum or sureEpoch ~= '') then
  change = usualChange(stored)
else
  disposition, change = reconcile(stored, run, decide)
end
if disposition == 'written' and base ~= '' and base ~= stored.base then
  change.ledger = change.ledger or {}
  put(change.ledger, baseField, base)
end
commit(stored, change)

local held = disposition == 'sealed' and packRow(unpackRow(stored.mark, ledgerKey)) or disposition == 'rebased' and stored.base or ''
return { disposition, stored.epoch, run, change.lost and table.concat(change.lost, ', ') or '', held }
