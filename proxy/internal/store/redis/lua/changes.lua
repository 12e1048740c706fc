-- Runs on the platform's shard. Returns the latest stamp, and then two values for each shared key
-- that changed after the lowest position: the name of its mirrored copy, and its record ('' if it
-- was deleted). mirror.go explains stamps and positions.
local lowest, highest, emptied, identity = arg(), tonumber(arg()), arg() == '1', arg()
redis.call('HSET', meta, 'pinged', digits(micros())) -- a write, so that WAIT covers what is read here

-- If a shard has lost its data, delete the store's identity, so that mirroring does not hide the
-- loss.
if emptied and redis.call('HEXISTS', meta, 'import') == 0 and redis.call('HEXISTS', items, identity) == 1 then
  put(identity, '')
end

-- A shard can be ahead of the head only if this server has lost writes. In that case every shared
-- key gets a new stamp, so that all of them are copied again.
if highest > tonumber(redis.call('HGET', meta, 'head') or 0) then
  redis.call('HSET', meta, 'head', digits(highest))
  for _, key in ipairs(redis.call('ZRANGE', changes, 0, -1)) do stamp(key) end
end

local reply = {redis.call('HGET', meta, 'head') or '0'}
for i, key in ipairs(redis.call('ZRANGEBYSCORE', changes, '(' .. lowest, '+inf')) do
  reply[2 * i], reply[2 * i + 1] = 'm ' .. key, redis.call('HGET', items, 'r  ' .. key) or ''
end
return reply
