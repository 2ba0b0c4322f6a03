-- Closes a writer's day, so that its later totals can be counted on the next.
-- It returns the fields of a Seal.
local detailKey, ledgerKey, writer = KEYS[1], KEYS[2], ARGV[1]

local sum, base, mark, kept = unpack(read(ledgerKey, 'sum', 'b:' .. writer, 'm:' .. writer, 'kept'), 1, 4)
local day, epoch = unpack(read(detailKey, 'day', 'epoch'), 1, 2)
redis.call('HSET', ledgerKey, 's:' .. writer, '1')
redis.call('EXPIRE', ledgerKey, LEDGER_TTL)

local lost = kept or epoch or day and not sum
return { base or '', mark or '', lost and 'lost' or '', sum and sum ~= '' and 'counted' or '' }
