-- Deletes a batch of the items that have expired by the server's clock, and returns how many.
local format, limit = arg(), arg()
if unusable(format) then return 0 end
local names = redis.call('ZRANGEBYSCORE', expiry, '-inf', '(' .. digits(math.floor(micros() / 1e6)), 'LIMIT', 0, limit)
for _, name in ipairs(names) do
  -- ZREM comes first. A full server allows it, and then allows the script's other writes too.
  redis.call('ZREM', expiry, name)
  local kind = string.sub(name, 1, 1)
  if kind == 'r' then
    put(name, '')
  elseif kind == 'c' then
    fill(name, 0)
  else
    redis.call('ZREM', changes, string.sub(name, 3))
  end
end
return #names
