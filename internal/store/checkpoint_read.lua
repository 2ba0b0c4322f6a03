-- Returns the fields that the arguments name, with '' for one that is absent.
local values = read(KEYS[1], unpack(ARGV))
for i = 1, #ARGV do values[i] = values[i] or '' end
return values
