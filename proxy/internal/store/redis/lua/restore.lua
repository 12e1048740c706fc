-- Writes a batch of items from a backup. After the fixed keys, KEYS has the log's key for each log
-- entry in the batch, in order.
local token, log = arg(), 10
if redis.call('HGET', meta, 'import') ~= token then return redis.error_reply('ERR another import has taken over') end
redis.call('HSET', meta, 'pinged', digits(micros())) -- the first write, so that a full server refuses the script here
while taken < #ARGV do
  local kind = arg()
  if kind == 'record' then
    put(arg(), arg())
  elseif kind == 'bucket' then
    fill(arg(), tonumber(arg()), arg())
  elseif kind == 'head' then
    sethead(arg(), arg(), arg(), arg())
  elseif kind == 'entry' then
    log = log + 1
    redis.call('XADD', KEYS[log], arg() .. '-0', 'l', arg())
  else -- 'done'
    redis.call('HDEL', meta, 'import')
  end
end
return 0
