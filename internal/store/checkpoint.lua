-- Stores an engine's checkpoint or, given none, returns the stored one. The field
-- '', which is no engine's name, holds the Unix time at which the key was created.
local engine, checkpoint, now, ttl = unpack(ARGV)
local stored, created = unpack(read(KEYS[1], engine, ''), 1, 2)
if not checkpoint then return { stored or '', created or '' } end

-- A checkpoint starts with its date and its progress, which sort as text.
local function position(value) return string.match(value or '', '^[%d-]+|%d+|') or '' end

if position(checkpoint) >= position(stored) then
  redis.call('HSET', KEYS[1], engine, checkpoint, '', created or now)
  redis.call('EXPIRE', KEYS[1], ttl)
end
return {}
