# Limits an application on port 3000 by the policy "api". When limitd is down or takes over a
# second, requests pass.
#
# This file is untested: no test runs Envoy. Check it with: envoy --mode validate -c envoy.yaml
static_resources:
  listeners:
    - address:
        socket_address: {address: 0.0.0.0, port_value: 8080}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: web
                # Appends the client's address to X-Forwarded-For. Without it, clients choose their own.
                use_remote_address: true
                route_config:
                  virtual_hosts:
                    - name: application
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: application}
                http_filters:
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      transport_api_version: V3
                      # To fail closed, set this to false. While it is true, a 5xx from limitd
                      # passes too, so the policy's status must not be 503.
                      failure_mode_allow: true
                      status_on_error: {code: ServiceUnavailable}
                      # List the policy's key header here.
                      allowed_headers:
                        patterns:
                          - exact: x-forwarded-for
                          - exact: x-api-key
                      http_service:
                        server_uri:
                          uri: http://127.0.0.1:9379
                          cluster: limitd
                          # With a LEAK policy, raise this above its longest wait.
                          timeout: 1s
                        path_prefix: /v1/gate/api
                        authorization_request:
                          headers_to_add:
                            - {key: x-limitd-password, value: change-me}
                        authorization_response:
                          allowed_client_headers_on_success:
                            patterns:
                              - prefix: x-ratelimit-
                              - prefix: ratelimit
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: limitd
      connect_timeout: 0.2s
      load_assignment:
        cluster_name: limitd
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 9379}
    - name: application
      load_assignment:
        cluster_name: application
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 3000}
