-- Takes one writer's running totals for an engine and day, and adds to the
-- stats whatever has not been counted yet. Sending the same or older totals
-- again changes nothing. docs/storage.md explains the method.
--
-- A script that fails keeps its earlier writes, so all checks come first. There
-- is no shebang because miniredis cannot parse one.
local hashKey, detailKey, ledgerKey, minutesKey = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local writer, ttl, ledgerTTL, acked, sure, run, oldBase, base = unpack(ARGV, 1, 8)
local FIRST_STEP = 9 -- pairs of an hour's field and the totals by its end
local VERSION, MAX = '1', 2 ^ 53
local HOUR_COLUMNS = 32 -- hours leave out the latency buckets
local FIELDS = { 'queries', 'results_returned', 'errors', 'rate_limited', 'total_latency_ms', 'total_score' }

local call, tonumber, find, format, gsub = redis.call, tonumber, string.find, string.format, string.gsub
local max, min = math.max, math.min

-- Rows are read and written by a few calls into C, not one for each column.
local function unpackRow(packed, key)
  if not packed or packed == '' then return {} end
  local ok, row = pcall(cjson.decode, '{"' .. gsub(gsub(packed, ':', '":'), ' ', ',"') .. '}')
  if not ok or key and not find(packed, '^[0-9: ]*$') then reject(key, 'holds a damaged row') end
  return row
end

local function packRow(row)
  local cells, n = {}, 0
  for column, value in pairs(row) do
    cells[n + 1], cells[n + 2], n = column, value, n + 2
  end
  return format(string.rep(' %s:%d', n / 2):sub(2), unpack(cells))
end

local function serverRun()
  local info = redis.pcall('INFO', 'server')
  return type(info) == 'string' and string.match(info, 'run_id:(%x+)') or '-'
end

local markField, baseField = 'm:' .. writer, 'b:' .. writer
local ledger = read(ledgerKey, 'sum', markField, baseField, 's:' .. writer, 'found')
local detail = read(detailKey, 'v', 'day', 'epoch')
local oldSum, oldMark, storedBase, sealed, found = unpack(ledger, 1, 5)
local version, oldDay, epoch = detail[1], detail[2], detail[3] or '0'

if version and version ~= VERSION then reject(detailKey, 'has format ' .. version .. ', which needs a newer release') end
if not find(epoch, '^%d+$') then reject(detailKey, 'holds a damaged epoch') end
if sealed then return { 'sealed', packRow(unpackRow(oldMark, ledgerKey)) } end
if base ~= '' and storedBase and storedBase ~= base and storedBase ~= oldBase then return { 'rebased', storedBase } end

local ledgerWrites, detailWrites, hashWrites = {}, {}, {}
local function put(writes, field, value)
  writes[#writes + 1] = field
  writes[#writes + 1] = value
end
if base ~= '' and storedBase ~= base then put(ledgerWrites, baseField, base) end

-- Losing the ledger starts a new epoch. A writer is sure which of its calls are
-- new only in the epoch that it names: a late copy of its request must not be.
local lostLedger, lostDetail = oldDay and not oldSum, oldSum and not oldDay
if lostLedger then
  epoch = format('%d', epoch + 1)
  put(detailWrites, 'epoch', epoch)
end
local stale = sure ~= '' and sure ~= epoch

local ack = unpackRow(acked)
local function calls(row)
  local n = 0
  for status = 0, 6 do n = n + (row[tostring(status)] or 0) end
  return n
end

-- When the siblings are created beside a hash, they may have been evicted. The
-- hash has then kept the calls that this run of the server acknowledged.
local thisRun = run == '-' and run or serverRun()
if not oldSum and not oldDay then
  local queries = tonumber(read(hashKey, FIELDS[1])[1] or 0) or 0
  found = queries > 0 and thisRun ~= '-' and format('%s %d', thisRun, queries)
  if found then put(ledgerWrites, 'found', found) end
end
local foundRun, foundQueries = string.match(found or '', '^(%x+) (%d+)$')
local kept = foundRun == run and not oldMark and calls(ack) > 0 and calls(ack) <= tonumber(foundQueries)
if kept then put(ledgerWrites, 'kept', '1') end

-- Usually the mark is what was acknowledged. Sharing the table is safe, since a
-- mark only rises.
local mark, sum, day = oldMark == acked and ack or unpackRow(oldMark, ledgerKey), nil, nil
local totals
local function load()
  sum = unpackRow(oldSum, ledgerKey)
  -- The two differ only after the ledger was lost.
  day = (oldDay == oldSum or lostDetail) and sum or unpackRow(oldDay, detailKey)
end
if lostLedger or lostDetail then load() end

local hours, minuteWrites = {}, {}
local added = {} -- what the hash lacks, by column
for step = FIRST_STEP, stale and 0 or #ARGV, 2 do
  local hourField, minuteField = format('h%d', math.floor(ARGV[step] / 60)), format('%d', ARGV[step] % 180)
  local hour, minute = hours[hourField], nil
  totals = unpackRow(ARGV[step + 1])
  for column, value in pairs(totals) do
    local was = mark[column] or 0
    if value > was then
      if not sum then load() end
      local unacked = max(0, value - max(was, ack[column] or 0))
      local top = max(day[column] or 0, sum[column] or 0)
      mark[column] = value
      sum[column] = min(MAX, (sum[column] or 0) + (value - was))
      day[column] = max(sum[column], min(MAX, sure ~= '' and top + unacked or top))

      -- Acknowledged calls that are being restored belong to no known hour.
      local grown = day[column] - top
      local new = min(grown, unacked)
      added[column] = (added[column] or 0) + (kept and new or grown)
      if new > 0 and (tonumber(column) < HOUR_COLUMNS or tonumber(column) >= 200) then
        hour = hour or unpackRow(read(detailKey, hourField)[1], detailKey)
        hour[column] = min(MAX, (hour[column] or 0) + new)
        if not minute then
          local n, packed = string.match(read(minutesKey, minuteField)[1] or '', '^(%d+)|(.*)$')
          minute = n == ARGV[step] and unpackRow(packed, minutesKey) or {}
        end
        minute[column] = min(MAX, (minute[column] or 0) + new)
      end
    end
  end
  hours[hourField] = hour
  if minute then put(minuteWrites, minuteField, ARGV[step] .. '|' .. packRow(minute)) end
end
for field, hour in pairs(hours) do put(detailWrites, field, packRow(hour)) end

if sum then
  local packed = packRow(sum)
  put(ledgerWrites, 'sum', packed)
  for column, value in pairs(mark) do
    if totals and totals[column] ~= value then totals = nil end
  end
  put(ledgerWrites, markField, totals and ARGV[#ARGV] or packRow(mark))
  put(detailWrites, 'v', VERSION)
  put(detailWrites, 'day', day == sum and packed or packRow(day))
end

local function more(column) return added[column] or 0 end
local increments = { calls(added), more('7'), more('3') + more('4'), more('1'), more('12'), more('13') - more('14') }
if next(added) then
  local values = read(hashKey, unpack(FIELDS))
  for i, field in ipairs(FIELDS) do
    local value = values[i]
    if value and value ~= '0' and not find(value, '^%-?[1-9]%d*$') then reject(hashKey, 'has a non-integer ' .. field) end
    if value and math.abs(value + increments[i]) > 9.2e18 then reject(hashKey, 'would overflow ' .. field) end
    if increments[i] ~= 0 or not value then hashWrites[field] = format('%d', increments[i]) end
  end
end

if #ledgerWrites > 0 then
  for _, command in ipairs(redis.acl_check_cmd and { { 'HINCRBY', hashKey, 'f', 1 }, { 'EXPIRE', hashKey, 1 } } or {}) do
    if not redis.acl_check_cmd(unpack(command)) then error('NOPERM this user may not run ' .. command[1], 0) end
  end
  -- A full server refuses only a script's first write, and never an EXPIRE.
  call('HSET', ledgerKey, unpack(ledgerWrites))
  call('EXPIRE', ledgerKey, ledgerTTL)
end
if #detailWrites > 0 then
  call('HSET', detailKey, unpack(detailWrites))
  call('EXPIRE', detailKey, ttl)
end
if #minuteWrites > 0 then
  call('HSET', minutesKey, unpack(minuteWrites))
  call('EXPIRE', minutesKey, 10800)
end
if next(hashWrites) then
  for _, field in ipairs(FIELDS) do
    if hashWrites[field] then call('HINCRBY', hashKey, field, hashWrites[field]) end
  end
  call('EXPIRE', hashKey, ttl)
end
return { stale and 'stale' or 'written', epoch, thisRun }
