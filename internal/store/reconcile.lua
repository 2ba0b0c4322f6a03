-- reconcile is the slow path of a write, for when keys were lost, a request was
-- repeated, or another writer has moved the mark. It works column by column, and
-- rebuilds a lost key from the others. It returns a disposition and a change; see
-- write.lua. Start reading at its end. Its helpers are nested so that the fast
-- path does not pay for creating them.
local function reconcile(stored, run, decide)
  local change = { ledger = {}, detail = {}, periods = {}, lost = {} }

  -- putInBoth stores a field that must outlive the loss of either sibling.
  local function putInBoth(field, value)
    put(change.ledger, field, value)
    put(change.detail, field, value)
  end

  -- noteLosses finds out which siblings are gone, and starts a new epoch if the
  -- ledger is.
  local function noteLosses()
    local copies = read(ledgerKey, 'epoch', 'found')
    local epoch = math.max(tonumber(stored.epoch), tonumber(copies[1] or '') or 0)
    stored.found = copies[2] or read(detailKey, 'found')[1]

    if stored.day and not stored.sum then
      change.lost[1], epoch = 'ledger', epoch + 1
    elseif stored.sum and not stored.day then
      change.lost[1] = 'detail'
    elseif not stored.sum and (stored.queries or 0) > 0 and run ~= '-' then
      -- The hash is older than its siblings: either a plain writer began it, or
      -- both were evicted. Only a writer with acknowledged calls can tell which,
      -- so store the server's run id and the hash's size for that writer.
      stored.found = format('%s %d', match(run, '%x+'), stored.queries)
    end
    stored.epoch = format('%d', epoch)
    if epoch > 0 then putInBoth('epoch', stored.epoch) end
    if stored.found then putInBoth('found', stored.found) end
  end

  -- countSteps raises the mark to each step's totals, and the rows sum and day
  -- with it. It returns the day's growth (grown), the part of that growth which was
  -- never acknowledged (fresh), and fresh for each step (periods).
  local function countSteps(ack, mark, sum, day)
    local max, min = math.max, math.min
    local grown, fresh, periods = {}, {}, {}
    for step = firstStep, #ARGV, stepArgs do
      local period = {}
      for column, value in pairs(unpackRow(ARGV[step + 2])) do
        local was = mark[column] or 0
        if value > was then
          local before, unacked = day[column] or 0, max(0, value - max(was, ack[column] or 0))
          mark[column] = value
          sum[column] = min(MAX_VALUE, (sum[column] or 0) + (value - was))
          day[column] = max(sum[column], min(MAX_VALUE, sureEpoch ~= '' and before + unacked or before))

          -- Acknowledged calls that are being restored belong to no known hour or minute.
          local more = day[column] - before
          local new = min(more, unacked)
          grown[column], fresh[column] = (grown[column] or 0) + more, (fresh[column] or 0) + new
          if tonumber(column) < FIRST_BUCKET or tonumber(column) > LAST_BUCKET then period[column] = new end
        end
      end
      periods[step + 3] = packRow(period)
    end
    return grown, fresh, periods
  end

  -- hashIncrements returns what the hash lacks, now that the day has grown.
  local function hashIncrements(day, grown, fresh)
    local function hashOf(row)
      local function v(column) return row[column] or 0 end
      return { HASH_FORMULAS }
    end
    local whole, increments = hashOf(day), hashOf(grown)
    local queries, restored = stored.queries or 0, increments[1] - hashOf(fresh)[1]
    local foundRun, foundQueries = match(stored.found or '', '^(%x+) (%d+)$')
    local lost = stored.queries == nil and (stored.day or stored.sum or '') ~= '' or queries < (stored.lastQueries or 0)

    if lost and (not stored.queries or (stored.day or stored.sum) == stored.dayCopy) then
      -- Whatever the hash holds now came from plain writers, after it was lost.
      increments = whole
    elseif not lost and not stored.mark and restored > 0 and foundRun
      and foundRun == match(ackedRun, '%x+') and restored <= tonumber(foundQueries) then
      -- The hash outlived its siblings on the server that acknowledged these calls.
      increments = hashOf(fresh)
      put(change.ledger, 'kept', '1')
    end
    if queries + increments[1] < whole[1] then
      -- The hash is short by an unknown part of the day, so it becomes the day.
      lost = true
      for i, total in ipairs(whole) do increments[i] = total - (tonumber(stored.hash[i] or '') or 0) end
    end
    if lost then
      table.insert(change.lost, 'hash')
      if stored.found then putInBoth('found', '') end
    end
    for i, n in ipairs(increments) do increments[i] = format('%d', n) end
    return increments
  end

  -- recallDay returns the highest value that any key remembers for each column.
  local function recallDay(sum)
    local day = {}
    for _, row in ipairs({
      sum,
      stored.day ~= stored.sum and unpackRow(stored.day, detailKey) or {},
      stored.dayCopy ~= stored.day and unpackRow(stored.dayCopy, ledgerKey) or {},
    }) do
      for column, value in pairs(row) do day[column] = math.max(day[column] or 0, value) end
    end
    return day
  end

  local function isAbove(row, other)
    for column, value in pairs(row) do
      if value > (other[column] or 0) then return true end
    end
    return false
  end

  noteLosses()
  local disposition = decide(stored) -- the epoch may have changed
  local mark, sum = unpackRow(stored.mark, ledgerKey), unpackRow(stored.sum, ledgerKey)
  local day, grown, fresh = recallDay(sum), {}, {}
  if disposition == 'written' then
    local ack = unpackRow(acked)
    if isAbove(ack, mark) then table.insert(change.lost, 'acknowledged writes') end
    grown, fresh, change.periods = countSteps(ack, mark, sum, day)
    if next(grown) then change.mark = packRow(mark) end
  end
  if next(day) or stored.day or stored.sum then
    change.sum, change.day, change.increments = packRow(sum), packRow(day), hashIncrements(day, grown, fresh)
    put(change.detail, 'v', VERSION)
  end
  return disposition, change
end
