# Three NATS nodes, two replicas of each service, and nginx before the gateways. docs/operations.md explains it.
#
#   docker compose --file docker-compose.yml --file deploy/compose.cluster.yml up --build

name: threadline-cluster # So that it does not take a single node's volumes for its own.

x-node: &node
  NATS_ROUTE_PASSWORD: "'${NATS_ROUTE_PASSWORD:?Run deploy/passwords}'"
  NATS_ROUTES: >-
    ['nats://route:${NATS_ROUTE_PASSWORD}@nats:6222',
    'nats://route:${NATS_ROUTE_PASSWORD}@nats-2:6222',
    'nats://route:${NATS_ROUTE_PASSWORD}@nats-3:6222']

x-streams: &streams
  THREADLINE_STREAM_REPLICAS: "3"

x-twice: &twice
  replicas: 2

services:
  nats:
    command: [nats-server, --config, /etc/nats/nats-cluster.conf, --store_dir, /data, --name, nats-1]
    environment: *node
    stop_signal: SIGUSR2
    stop_grace_period: 40s

  nats-2:
    extends: {file: docker-compose.yml, service: nats}
    command: [nats-server, --config, /etc/nats/nats-cluster.conf, --store_dir, /data, --name, nats-2]
    environment: *node
    stop_signal: SIGUSR2
    stop_grace_period: 40s
    volumes: ["nats-2:/data"]

  nats-3:
    extends: {file: docker-compose.yml, service: nats}
    command: [nats-server, --config, /etc/nats/nats-cluster.conf, --store_dir, /data, --name, nats-3]
    environment: *node
    stop_signal: SIGUSR2
    stop_grace_period: 40s
    volumes: ["nats-3:/data"]

  agent:
    deploy: *twice
    environment:
      <<: *streams
      THREADLINE_LEASE_SECONDS: # Passed on if it is set.
      THREADLINE_NATS_URL: "nats://agent:${NATS_AGENT_PASSWORD}@nats:4222,\
        nats://agent:${NATS_AGENT_PASSWORD}@nats-2:4222,\
        nats://agent:${NATS_AGENT_PASSWORD}@nats-3:4222"
    depends_on:
      nats-2: {condition: service_healthy}
      nats-3: {condition: service_healthy}

  llm:
    deploy: *twice
    environment:
      <<: *streams
      THREADLINE_NATS_URL: "nats://llm:${NATS_LLM_PASSWORD}@nats:4222,\
        nats://llm:${NATS_LLM_PASSWORD}@nats-2:4222,\
        nats://llm:${NATS_LLM_PASSWORD}@nats-3:4222"

  tools:
    deploy: *twice
    environment:
      <<: *streams
      THREADLINE_NATS_URL: "nats://tools:${NATS_TOOLS_PASSWORD}@nats:4222,\
        nats://tools:${NATS_TOOLS_PASSWORD}@nats-2:4222,\
        nats://tools:${NATS_TOOLS_PASSWORD}@nats-3:4222"

  memory:
    deploy: *twice
    environment:
      <<: *streams
      THREADLINE_NATS_URL: "nats://memory:${NATS_MEMORY_PASSWORD}@nats:4222,\
        nats://memory:${NATS_MEMORY_PASSWORD}@nats-2:4222,\
        nats://memory:${NATS_MEMORY_PASSWORD}@nats-3:4222"

  projector:
    deploy: *twice
    environment:
      <<: *streams
      THREADLINE_NATS_URL: "nats://projector:${NATS_PROJECTOR_PASSWORD}@nats:4222,\
        nats://projector:${NATS_PROJECTOR_PASSWORD}@nats-2:4222,\
        nats://projector:${NATS_PROJECTOR_PASSWORD}@nats-3:4222"

  gateway:
    deploy: *twice
    environment:
      <<: *streams
      THREADLINE_NATS_URL: "nats://gateway:${NATS_GATEWAY_PASSWORD}@nats:4222,\
        nats://gateway:${NATS_GATEWAY_PASSWORD}@nats-2:4222,\
        nats://gateway:${NATS_GATEWAY_PASSWORD}@nats-3:4222"
    ports: !reset []

  operator:
    environment:
      <<: *streams
      THREADLINE_NATS_URL: "nats://operator:${NATS_OPERATOR_PASSWORD}@nats:4222,\
        nats://operator:${NATS_OPERATOR_PASSWORD}@nats-2:4222,\
        nats://operator:${NATS_OPERATOR_PASSWORD}@nats-3:4222"

  proxy:
    build: {context: ., dockerfile: deploy/Dockerfile, target: proxy}
    command: [nginx, -e, stderr, -c, /etc/nginx/nginx.conf]
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging: {driver: local}
    ulimits: {nofile: 41000}
    stop_grace_period: 35s
    ports: ["${THREADLINE_PUBLISH:-127.0.0.1:8700}:8080"]
    depends_on:
      gateway: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/healthz"]
      interval: 15s
      timeout: 10s
      start_period: 60s
      start_interval: 2s

volumes:
  nats-2:
  nats-3:
