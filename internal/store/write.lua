-- Takes one writer's running totals for an engine and day, and adds to the
-- stats whatever has not been counted yet. Sending the same or older totals
-- again changes nothing. docs/storage.md explains the method and its terms.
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
  local id = type(info) == 'string' and string.match(info, 'run_id:(%x+)')
  return id and id .. address or '-'
end

-- judge returns the verdict. Only 'written' lets the request change anything.
local function judge(stored)
  if stored.sealed then return 'sealed' end
  if base ~= '' and stored.base and stored.base ~= base and stored.base ~= oldBase then return 'rebased' end
  -- A writer is sure which of its calls are new only in the epoch that it
  -- names. Otherwise a late copy of its request could claim them again.
  if sureEpoch ~= '' and sureEpoch ~= stored.epoch then return 'stale' end
  return 'written'
end

-- A change is what to store: the packed rows sum, day and mark, the hash's
-- increments, and periods, which maps each step to the growth of its hour and minute.

-- usualChange applies when the keys are intact and the mark is what the writer
-- expects. Its own arithmetic then holds, and no row has to be unpacked.
local function usualChange(stored)
  if growth == '' then return {} end
  local sum = addPacked(stored.sum, growth, ledgerKey)
  local periods = {}
  for step = firstStep, #ARGV, stepArgs do periods[step] = ARGV[step + 3] end
  return {
    sum = sum, day = stored.day == stored.sum and sum or addPacked(stored.day, growth, detailKey),
    mark = ARGV[#ARGV - 1], increments = { unpack(ARGV, firstIncrement, firstStep - 1) }, periods = periods,
  }
end

-- addToPeriods puts the rows of the hours and minutes that have grown.
local function addToPeriods(stored, periods, detailWrites, minuteWrites)
  local hours, minutes = {}, {}
  for step = firstStep, #ARGV, stepArgs do
    local more, hourField, minute = periods[step], ARGV[step], ARGV[step + 1]
    if more ~= '' then
      local row = hours[hourField] or step == firstStep and stored.firstHour or read(detailKey, hourField)[1]
      hours[hourField] = addPacked(row, more, detailKey)
    end
    if more ~= '' and minute ~= '' then
      -- The fields form a ring, so this one may hold an earlier minute, or a later one.
      local field = format('%d', minute % KEPT_MINUTES)
      local held, row = string.match(minutes[field] or read(minutesKey, field)[1] or '', '^(%d+)|(.*)')
      if held == minute then
        minutes[field] = minute .. '|' .. addPacked(row, more, minutesKey)
      elseif not held or tonumber(held) < tonumber(minute) then
        minutes[field] = minute .. '|' .. more
      end
    end
  end
  for field, row in pairs(hours) do put(detailWrites, field, row) end
  for field, row in pairs(minutes) do put(minuteWrites, field, row) end
end

-- checkHash fails now if adding to the hash would fail halfway.
local function checkHash(values, increments)
  for i, field in ipairs({ HASH_FIELDS }) do
    local value = values[i]
    if value and value ~= '0' then
      if not find(value, '^%-?[1-9]%d*$') then reject(hashKey, 'has a non-integer ' .. field) end
      if #value > 18 and math.abs(value + increments[i]) > 9.2e18 then reject(hashKey, 'would overflow ' .. field) end
    end
  end
  local allowed = redis.acl_check_cmd
  if allowed and not allowed('HINCRBY', hashKey, 'f', '1') then error('NOPERM this user may not run HINCRBY', 0) end
  if allowed and not allowed('EXPIRE', hashKey, '1') then error('NOPERM this user may not run EXPIRE', 0) end
end

local function commit(stored, change, ledgerWrites, detailWrites)
  local call, minuteWrites = redis.call, {}
  local function set(key, writes, seconds)
    if #writes == 0 then return end
    call('HSET', key, unpack(writes))
    call('EXPIRE', key, seconds)
  end

  local increments = change.increments
  if change.mark then put(ledgerWrites, markField, change.mark) end
  if change.day then
    checkHash(stored.hash, increments)
    put(ledgerWrites, 'sum', change.sum)
    put(ledgerWrites, 'day', change.day)
    put(ledgerWrites, 'queries', format('%d', (stored.queries or 0) + increments[1]))
    put(detailWrites, 'day', change.day)
    if change.periods then addToPeriods(stored, change.periods, detailWrites, minuteWrites) end
  end

  -- A full server refuses only a script's first write, and never an EXPIRE, so
  -- an HSET must come first.
  set(ledgerKey, ledgerWrites, LEDGER_TTL)
  set(detailKey, detailWrites, ttl)
  set(minutesKey, minuteWrites, MINUTES_TTL)
  if change.day then
    for i, field in ipairs({ HASH_FIELDS }) do
      if increments[i] ~= '0' or not stored.hash[i] then call('HINCRBY', hashKey, field, increments[i]) end
    end
    call('EXPIRE', hashKey, ttl)
  end
end

-- The steps.

local stored, run = readDay(), serverRun()
local intact = isIntact(stored)
local notes = intact and { ledger = {}, detail = {}, lost = {} } or noteLosses(stored, run)
local verdict = judge(stored)

local change = {}
if intact and verdict == 'written' and (stored.mark or '') == acked and (stored.day == stored.sum or sureEpoch ~= '') then
  change = usualChange(stored)
elseif not intact or verdict == 'written' then
  change = carefulChange(stored, notes, verdict == 'written')
  if change.day then put(notes.detail, 'v', VERSION) end
end
if verdict == 'written' and base ~= '' and base ~= stored.base then put(notes.ledger, baseField, base) end
commit(stored, change, notes.ledger, notes.detail)

local held = verdict == 'sealed' and packRow(unpackRow(stored.mark, ledgerKey)) or verdict == 'rebased' and stored.base or ''
return { verdict, stored.epoch, run, table.concat(notes.lost, ', '), held }
