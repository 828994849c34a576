# A three-node cluster on one machine, to try it out:
#
#   LIMITD_PASSWORD=secret docker compose -f deploy/compose/compose.yaml up --build
#
# Plain clients can use any of the ports 6379, 6380 and 6381. Cluster clients learn the names
# limitd-1 to limitd-3, so they must run on this project's network.

x-node: &node
  # No image name: builds that run at once fail if they share one.
  build: ../..
  restart: unless-stopped
  # A stopping node hands its slots over first.
  stop_grace_period: 40s

x-environment: &environment
  LIMITD_PASSWORD: ${LIMITD_PASSWORD:?set LIMITD_PASSWORD}
  LIMITD_DATA_DIR: /data
  LIMITD_CLUSTER_LISTEN: ":7379"
  LIMITD_JOIN: limitd-1:7379,limitd-2:7379,limitd-3:7379
  LIMITD_BOOTSTRAP_EXPECT: "3"
  LIMITD_MAX_MEMORY: 512mb

services:
  limitd-1:
    <<: *node
    environment:
      <<: *environment
      LIMITD_ADVERTISE: limitd-1
    ports: ["127.0.0.1:6379:6379", "127.0.0.1:9379:9379"]
    volumes: ["data-1:/data"]
  limitd-2:
    <<: *node
    environment:
      <<: *environment
      LIMITD_ADVERTISE: limitd-2
    ports: ["127.0.0.1:6380:6379"]
    volumes: ["data-2:/data"]
  limitd-3:
    <<: *node
    environment:
      <<: *environment
      LIMITD_ADVERTISE: limitd-3
    ports: ["127.0.0.1:6381:6379"]
    volumes: ["data-3:/data"]

volumes:
  data-1:
  data-2:
  data-3:
