# TLS between the services and NATS. docs/security.md says how to make the certificates.
#
#   docker compose --file docker-compose.yml --file deploy/compose.tls.yml up --build

x-client: &client
  environment:
    THREADLINE_NATS_CA_FILE: /tls/ca.pem
    THREADLINE_NATS_CERT_FILE: /tls/client.pem
    THREADLINE_NATS_KEY_FILE: /tls/client.key
  volumes:
    - type: bind
      source: ${THREADLINE_TLS:-./deploy/tls}/client
      target: /tls
      read_only: true
      bind: {create_host_path: false}

services:
  nats:
    command: [nats-server, --config, /etc/nats/nats-tls.conf, --store_dir, /data]
    volumes:
      - type: bind
        source: ${THREADLINE_TLS:-./deploy/tls}/server
        target: /tls
        read_only: true
        bind: {create_host_path: false}
  agent: *client
  llm: *client
  tools: *client
  memory: *client
  projector: *client
  gateway: *client
  operator: *client
