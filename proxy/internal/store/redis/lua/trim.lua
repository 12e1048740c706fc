-- Deletes a log's entries up to a number, at most limit of them. Returns how many remain to be
-- deleted.
local log, tenant, through, limit = KEYS[11], arg(), tonumber(arg()), tonumber(arg())
local last, appended, trimmed = head(tenant)
through = math.min(through, last)
if through <= trimmed then return 0 end
trimmed = math.min(through, trimmed + limit)
redis.call('XTRIM', log, 'MINID', digits(trimmed + 1))
sethead(tenant, last, appended, trimmed)
return through - trimmed
