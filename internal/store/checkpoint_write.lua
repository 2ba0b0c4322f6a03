-- Stores checkpoints, which come as pairs of an engine and a value, and notes
-- when their key was created.
local ttl, createdField, now = unpack(ARGV, 1, 3)

-- A value starts with its date and its progress, which sort as text.
local function position(value) return string.match(value or '', '^[%d-]+|%d+|') or '' end

local engines = {}
for i = 4, #ARGV, 2 do engines[#engines + 1] = ARGV[i] end
local stored = read(KEYS[1], createdField, unpack(engines))

local writes = { createdField, stored[1] or now }
for i, engine in ipairs(engines) do
  local value = ARGV[3 + 2 * i]
  if position(value) >= position(stored[1 + i]) then
    writes[#writes + 1], writes[#writes + 2] = engine, value
  end
end
redis.call('HSET', KEYS[1], unpack(writes))
redis.call('EXPIRE', KEYS[1], ttl)
return {}
