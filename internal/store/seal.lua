-- Closes a writer's day, so that its later totals can be counted on the next.
-- Returns its base, its mark, and whether this ledger has lost marks.
local detailKey, ledgerKey, writer, ledgerTTL = KEYS[1], KEYS[2], ARGV[1], ARGV[2]

local ledger = read(ledgerKey, 'sum', 'b:' .. writer, 'm:' .. writer, 'kept')
local detail = read(detailKey, 'day', 'epoch')
redis.call('HSET', ledgerKey, 's:' .. writer, '1')
redis.call('EXPIRE', ledgerKey, ledgerTTL)

local lost = ledger[4] or detail[2] or detail[1] and not ledger[1]
return { ledger[2] or '', ledger[3] or '', lost and 'lost' or '' }
