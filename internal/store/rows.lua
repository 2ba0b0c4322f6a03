-- Rows, which are packed as "0:74 7:435" and unpacked as { ['0'] = 74, ['7'] = 435 }.

local find, format, match, sub = string.find, string.format, string.match, string.sub

-- unpackRow has cjson do the parsing, which is much faster than a loop in Lua.
local function unpackRow(packed, key)
  if not packed or packed == '' then return {} end
  local json = '{"' .. packed:gsub(':', '":'):gsub(' ', ',"') .. '}'
  local ok, row = pcall(cjson.decode, json)
  if not ok or key and not find(packed, '^[0-9: ]*$') then reject(key, 'holds a damaged row') end
  return row
end

-- packRow puts the columns in order, as addPacked prefers them.
local function packRow(row)
  local columns, cells = {}, {}
  for column, value in pairs(row) do
    if value > 0 then columns[#columns + 1] = tonumber(column) end
  end
  table.sort(columns)
  for i, column in ipairs(columns) do
    column = format('%d', column)
    cells[2 * i - 1], cells[2 * i] = column, row[column]
  end
  return sub(format(string.rep(' %s:%d', #columns), unpack(cells)), 2)
end

-- placeFor returns where a column that text lacks belongs, at or after at. It
-- returns nothing if a damaged cell is in the way.
local function placeFor(text, label, at)
  local column = tonumber(sub(label, 2, -2))
  while at <= #text do
    local other, after = match(text, '^ (%d+):%d+()', at)
    if not other then return end
    if tonumber(other) > column then break end
    at = after
  end
  return at
end

-- addPacked returns the sum of two packed rows. A write changes few of a day's
-- columns, so it splices in their new values and leaves the others as text.
local function addPacked(packed, growth, key)
  if not packed or packed == '' then return growth end
  local text, pieces, n, at = ' ' .. packed, {}, 0, 1
  for label, more in string.gmatch(' ' .. growth, '( %d+:)(%d+)') do
    local start, colon = find(text, label, at, true)
    local value = start and match(text, '^%d+', colon + 1)
    local place = not value and not find(text, label, 1, true) and placeFor(text, label, at)
    if value then
      local total = value + more
      pieces[n + 1], pieces[n + 2] = start == at and label or sub(text, at, colon), total < MAX_VALUE and total or MAX_VALUE
      at = colon + #value + 1
    elseif place then
      pieces[n + 1], pieces[n + 2], at = sub(text, at, place - 1) .. label, more + 0, place
    else -- the row is out of order, as release 1 writes it, or damaged
      local row = unpackRow(packed, key)
      for column, added in pairs(unpackRow(growth)) do row[column] = math.min((row[column] or 0) + added, MAX_VALUE) end
      return packRow(row)
    end
    n = n + 2
  end
  pieces[1], pieces[n + 1] = sub(pieces[1], 2), sub(text, at)
  return format(string.rep('%s%d', n / 2) .. '%s', unpack(pieces))
end
