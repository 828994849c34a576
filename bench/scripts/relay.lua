-- Runs ARGV as one command.
return redis.call(unpack(ARGV))
