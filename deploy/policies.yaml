# The policy that the proxy files and the middleware here ask for.
policies:
  api:
    limits:
      - THROTTLE 20 10/s
      - SLIDE 1000 1h BUCKETS 6
    gate:
      key: ip
      on_error: allow
