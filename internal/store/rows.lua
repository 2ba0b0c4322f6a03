-- Arithmetic on packed rows, such as "0:74 7:435". Unpacking is what a write costs
-- Valkey's one thread, so each operation avoids it where it can.

local find, format, match, sub, min = string.find, string.format, string.match, string.sub, math.min

-- unpackRow returns { ['0'] = 74, ['7'] = 435 }. cjson is much faster than a loop in Lua.
-- If the row was read from a key, it is checked.
local function unpackRow(packed, key)
  if packed == '' then return {} end
  local json = '{"' .. packed:gsub(':', '":'):gsub(' ', ',"') .. '}'
  local ok, row = pcall(cjson.decode, json)
  if not ok or key and not find(packed, '^[0-9: ]*$') then reject(key, 'holds a damaged row') end
  return row
end

-- packRow leaves out what is not above zero, and sorts the columns as schema.Pack does.
local function packRow(row)
  local columns, cells = {}, {}
  for column, value in pairs(row) do
    if value > 0 then columns[#columns + 1] = tonumber(column) end
  end
  table.sort(columns)
  for i, column in ipairs(columns) do
    cells[2 * i - 1], cells[2 * i] = column, min(row[format('%d', column)], MAX_VALUE)
  end
  return sub(format(string.rep(' %d:%d', #columns), unpack(cells)), 2)
end

-- above returns how far each column of a is above that of b.
local function above(a, b)
  if a == b then return '' end
  if a == '' or b == '' then return a end
  local row = unpackRow(a)
  for column, value in pairs(unpackRow(b)) do row[column] = (row[column] or 0) - value end
  return packRow(row)
end

-- add returns a + b. Usually b has a few of a's columns, in the same order, so their
-- sums are spliced into the text of a.
local function add(a, b, key)
  if a == '' or b == '' then return a .. b end
  local text, pieces, n, at = ' ' .. a, {}, 0, 1
  for label, more in string.gmatch(' ' .. b, '( %d+:)(%d+)') do
    local _, colon = find(text, label, at, true)
    local value = colon and match(text, '^%d+', colon + 1)
    if not value then
      local row = unpackRow(a, key)
      for column, added in pairs(unpackRow(b)) do row[column] = (row[column] or 0) + added end
      return packRow(row)
    end
    pieces[n + 1], pieces[n + 2] = sub(text, at, colon), min(value + more, MAX_VALUE)
    n, at = n + 2, colon + #value + 1
  end
  return sub(format(string.rep('%s%d', n / 2), unpack(pieces)) .. sub(text, at), 2)
end

-- hashOf is HashOf: it returns what a row adds to each of the daily hash's fields.
local function hashOf(packed)
  local row = unpackRow(packed)
  local function v(column) return row[column] or 0 end
  return { v'0' + v'1' + v'2' + v'3' + v'4' + v'5' + v'6', v'7', v'3' + v'4', v'1', v'12', v'13' - v'14' }
end
