-- Returns a page of a list, for one tenant or the whole shard: each item's name, and then its
-- record.
local all, max, min, limit = arg() == '1', arg(), arg(), arg()
local names, page = {}, {}
for i, member in ipairs(redis.call('ZREVRANGEBYLEX', all and across or lists, max, min, 'LIMIT', 0, limit)) do
  local words = split(member)
  names[i] = 'r ' .. (all and words[3] .. ' ' .. words[2] or words[2] .. ' ' .. words[3])
end
for i, record in ipairs(fetch(names)) do page[2 * i - 1], page[2 * i] = names[i], record end
return page
