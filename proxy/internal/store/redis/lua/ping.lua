-- Makes a small write, so that it fails whenever a commit would.
local format = arg()
return unusable(format) or redis.call('HSET', meta, 'pinged', digits(micros()))
