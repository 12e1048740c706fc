-- Empties a shard and marks it for an import, which blocks commits. Returns 0 instead if the shard
-- is in use. After the fixed keys, KEYS has the logs that an earlier import left behind.
local token = arg()
if redis.call('HEXISTS', meta, 'import') == 0 and redis.call('EXISTS', items) == 1 then return 0 end
for _, key in ipairs(KEYS) do redis.call('UNLINK', key) end
return redis.call('HSET', meta, 'import', token)
