-- Applies one store.Commit. Returns 0 if it was applied, -1 if a check failed, or the position
-- (from 1) of the add that would exceed its maximum.
--
-- Redis does not roll back a script that fails, so nothing may fail after the first write. A server
-- that is full, read-only or short of replicas refuses that first write.
local receipt, log = KEYS[11], KEYS[12]
local format, life, attempt, tenant, now, millis = arg(), arg(), arg(), arg(), arg(), tonumber(arg())
local checks, adds, puts, lines = group(2), group(5), group(2), group(1)

local problem = unusable(format)
if problem then return problem end

local function judge()
  for _, check in ipairs(checks) do
    local record = redis.call('HGET', items, check[1])
    if (record and string.match(record, '^[^ ]*') or '') ~= check[2] then return -1 end
  end
  local earlier = {}
  for i, add in ipairs(adds) do
    local counter, ends, amount, max = add[1], add[2], tonumber(add[3]), tonumber(add[4])
    if max ~= -1 and amount > max - sum(counter, now) - (earlier[counter] or 0) then return i end
    if tonumber(ends) > tonumber(now) then earlier[counter] = (earlier[counter] or 0) + amount end
  end
  return 0
end

-- The receipt makes retries safe. An applied commit is not applied again. A refusal also answers
-- every attempt with the same or a lower number. Otherwise an earlier attempt that was delayed in
-- the network could be applied after the caller was told that the commit was refused.
local seen = split(redis.call('GET', receipt) or '')
if seen[1] == '0' or (seen[2] and tonumber(attempt) <= tonumber(seen[2])) then
  redis.call('EXPIRE', receipt, life) -- a write, so that this connection's WAIT covers the first attempt
  return tonumber(seen[1])
end
local verdict = judge()
redis.call('SET', receipt, verdict == 0 and '0' or verdict .. ' ' .. attempt, 'EX', life)
if verdict ~= 0 then return verdict end
redis.call('HSETNX', meta, 'format', format)

for _, add in ipairs(adds) do
  local name = add[1] .. ' ' .. add[2]
  fill(name, (redis.call('HGET', items, name) or 0) + add[3], add[5])
end
for _, p in ipairs(puts) do put(p[1], p[2]) end
if #lines > 0 then
  local last, appended, trimmed = head(tenant)
  for i, line in ipairs(lines) do redis.call('XADD', log, digits(last + i) .. '-0', 'l', line[1]) end
  sethead(tenant, last + #lines, math.max(appended, millis), trimmed)
end
return 0
