# Limits an application on port 3000 by the policy "api". When limitd is down or takes over a
# second, requests pass.
http:
  routers:
    application:
      rule: PathPrefix(`/`)
      middlewares: [limit-api]
      service: application
    limitd:
      entryPoints: [limitd]
      rule: PathPrefix(`/v1/gate/`)
      middlewares: [limitd-password]
      # To fail closed, use the service limitd.
      service: limitd-or-allow

  middlewares:
    limit-api:
      forwardAuth:
        address: http://127.0.0.1:9380/v1/gate/api
        trustForwardHeader: false
        maxResponseBodySize: 65536
    limitd-password:
      headers:
        customRequestHeaders:
          X-Limitd-Password: {{ env "LIMITD_PASSWORD" | quote }}

  services:
    application:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
    limitd:
      loadBalancer:
        serversTransport: limitd
        servers:
          - url: http://127.0.0.1:9379
    limitd-or-allow:
      failover:
        service: limitd
        fallback: ping@internal
        errors:
          status: ["502", "504"]

  serversTransports:
    limitd:
      maxIdleConnsPerHost: 32
      forwardingTimeouts:
        dialTimeout: 200ms
        # With a LEAK policy, raise this above its longest wait.
        responseHeaderTimeout: 1s
