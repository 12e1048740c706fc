-- On the platform's shard: the latest stamp, then the mirror's name and the
-- record ('' if deleted) of each shared key stamped after the lowest position.
local lowest, highest, emptied, identity = arg(), tonumber(arg()), arg() == '1', arg()
redis.call('HSET', meta, 'pinged', digits(micros())) -- a write, so that WAIT covers what is read here

-- A shard that has lost its tenants must not get the store's identity back.
if emptied and redis.call('HEXISTS', meta, 'import') == 0 and redis.call('HEXISTS', items, identity) == 1 then
  put(identity, '')
end

-- A shard is ahead only if this server has lost writes. Stamp everything anew.
if highest > tonumber(redis.call('HGET', meta, 'head') or 0) then
  redis.call('HSET', meta, 'head', digits(highest))
  for _, key in ipairs(redis.call('ZRANGE', changes, 0, -1)) do stamp(key) end
end

local reply = {redis.call('HGET', meta, 'head') or '0'}
for i, key in ipairs(redis.call('ZRANGEBYSCORE', changes, '(' .. lowest, '+inf')) do
  reply[2 * i], reply[2 * i + 1] = 'm ' .. key, redis.call('HGET', items, 'r  ' .. key) or ''
end
return reply
