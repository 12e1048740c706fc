-- Updates a shard's copies of the shared records, and moves its position forward, never back.
local from, to, copies = tonumber(arg()), arg(), group(2)
local position = tonumber(redis.call('HGET', meta, 'position') or 0)
if position < from then return redis.error_reply('ERR a shard has just lost writes') end
redis.call('HSET', meta, 'pinged', digits(micros())) -- a write, so that WAIT covers another writer's copy
if position >= tonumber(to) then return 0 end
for _, copy in ipairs(copies) do
  if copy[2] == '' then redis.call('HDEL', items, copy[1]) else redis.call('HSET', items, copy[1], copy[2]) end
end
return redis.call('HSET', meta, 'position', to)
