# Usage: ruby rack-attack.rb PORT   rack-attack over redis-rb, judged by the HTTP replies.
require 'rack'
require 'redis'
require 'rack/attack'

LIMIT = 5
# Windows align to the clock. This one is so long that no run meets its end.
PERIOD = 10**10

def eq(got, want, what)
  abort "FAIL rack-attack: #{what}: got #{got.inspect}, want #{want.inspect}" unless got == want
end

Rack::Attack.cache.store = Redis.new(host: '127.0.0.1', port: Integer(ARGV.fetch(0)))
Rack::Attack.throttled_response_retry_after_header = true
Rack::Attack.throttle('long', limit: LIMIT, period: PERIOD) { |req| req.params['long'] }
Rack::Attack.throttle('short', limit: LIMIT, period: 1) { |req| req.params['short'] }
Rack::Attack.blocklist('ban') do |req|
  req.params['user'] &&
    Rack::Attack::Allow2Ban.filter(req.params['user'], maxretry: 2, findtime: PERIOD, bantime: 60) { true }
end
site = Rack::MockRequest.new(Rack::Attack.new(->(_env) { [200, {}, []] }))
statuses = ->(query, times) { Array.new(times) { site.get("/?#{query}").status } }
spent = [200] * LIMIT + [429] * 3

eq statuses.call('long=a', 8), spent, 'sequential'
eq site.get('/?long=a').headers['Retry-After'].to_i.positive?, true, 'Retry-After is set'
Rack::Attack.reset!
eq statuses.call('long=a', 8), spent, 'after reset'
eq Array.new(50) { Thread.new { site.get('/?long=b').status } }.map(&:value).count(200), LIMIT, 'admitted of 50 concurrent'

eq statuses.call('user=c', 4), [200, 200, 403, 403], 'a ban'
Rack::Attack::Allow2Ban.reset('c', findtime: PERIOD)
eq statuses.call('user=c', 1), [200], 'after the ban is lifted'

eq statuses.call('short=d', 50).include?(429), true, 'a refusal in a 1 s window'
sleep 1.2
eq statuses.call('short=d', 1), [200], 'once the window has passed'
puts 'ok rack-attack'
