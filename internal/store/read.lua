-- Every script starts with these. Store.run turns a rejection into ErrBadKey.

local function reject(key, why)
  error('BADKEY ' .. key .. ' ' .. why .. ';')
end

local function read(key, ...)
  local values = redis.pcall('HMGET', key, ...)
  if type(values) ~= 'table' or values.err then
    if type(values) == 'table' and not string.find(values.err, 'WRONGTYPE') then error(values.err, 0) end
    reject(key, 'is not a hash')
  end
  return values
end
