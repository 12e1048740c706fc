-- Returns the current sum of each counter.
local now, sums = arg(), {}
for i, counter in ipairs(group(1)) do sums[i] = math.min(sum(counter[1], now), 2 ^ 62) end
return sums
