-- Starts the dirty list, or joins the one that another export started. Returns the list's token,
-- which is its first element, and its length.
local token, life = arg(), arg()
if redis.call('EXISTS', dirty) == 0 then redis.call('RPUSH', dirty, token) end
redis.call('EXPIRE', dirty, life)
return {redis.call('LINDEX', dirty, 0), digits(redis.call('LLEN', dirty))}
