-- Returns a page of the items that were written since an export began: each item's name, and then
-- its current value ('' if it was deleted).
local first, limit = tonumber(arg()), tonumber(arg())
local names, page = redis.call('LRANGE', dirty, first, first + limit - 1), {}
for i, value in ipairs(fetch(names)) do page[2 * i - 1], page[2 * i] = names[i], value or '' end
return page
