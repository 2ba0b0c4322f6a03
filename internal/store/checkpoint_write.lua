-- Stores checkpoints, which come as pairs of an engine and a value, and notes
-- when their key was created.
local ttl, createdField, now = unpack(ARGV, 1, 3)
local created = read(KEYS[1], createdField)[1] or now
redis.call('HSET', KEYS[1], createdField, created, unpack(ARGV, 4))
redis.call('EXPIRE', KEYS[1], ttl)
return {}
