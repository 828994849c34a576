# Traefik's static configuration, for 3.7 or later. The routes are in routes.yaml.
entryPoints:
  web:
    address: :8080
    asDefault: true
  # ForwardAuth cannot fail open by itself, so it asks limitd through this entry point.
  limitd:
    address: 127.0.0.1:9380
    forwardedHeaders:
      trustedIPs: [127.0.0.1]
      notAppendXForwardedFor: true

# ping@internal gives the 200 that stands in for limitd.
ping:
  manualRouting: true

providers:
  file:
    filename: /etc/traefik/routes.yaml
