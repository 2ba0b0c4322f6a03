-- The request of a write, which Write.args builds.
--
--   acked          the totals that Valkey last acknowledged to this writer
--   sureEpoch      the epoch in which all beyond both the mark and acked is new, or ''
--   ackedRun       the server process that acknowledged them; see serverRun
--   oldBase, base  for a Follower, the base that it expects and the one to store
--   growth         how far the totals are above acked

local hashKey, detailKey, ledgerKey, minutesKey = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local writer, ttl, acked, sureEpoch, ackedRun, oldBase, base, growth = unpack(ARGV, 1, 8)
local markField, baseField = 'm:' .. writer, 'b:' .. writer

-- Next come the increments of the hash's fields, and then the steps. Each step
-- has its hour's field, its minute or '', its totals, and its growth without
-- buckets. Growth and increments hold if the writer's mark equals acked.
local firstIncrement, firstStep, stepArgs = 9, 15, 4

-- put adds a field to the arguments of an HSET.
local function put(writes, field, value)
  local n = #writes
  writes[n + 1], writes[n + 2] = field, value
end
