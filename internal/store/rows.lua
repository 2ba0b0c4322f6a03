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

-- addPacked returns the sum of two packed rows. A write changes few of a day's
-- columns, so it splices in their new values and leaves the others as text.
local function addPacked(packed, growth, key)
  if not packed or packed == '' then return growth end
  local text, pieces, n, at = ' ' .. packed, {}, 0, 1
  for label, more in string.gmatch(' ' .. growth, '( %d+:)(%d+)') do
    local start, colon = find(text, label, at, true)
    local value = start and match(text, '^%d+', colon + 1)
    if not value then -- the column is new, or out of order
      local row = unpackRow(packed, key)
      for column, added in pairs(unpackRow(growth)) do row[column] = math.min((row[column] or 0) + added, MAX_VALUE) end
      return packRow(row)
    end
    local total = value + more
    pieces[n + 1] = n == 0 and sub(text, 2, colon) or start == at and label or sub(text, at, colon)
    pieces[n + 2] = total < MAX_VALUE and total or MAX_VALUE
    n, at = n + 2, colon + #value + 1
  end
  pieces[n + 1] = sub(text, at)
  return format(string.rep('%s%d', n / 2) .. '%s', unpack(pieces))
end
