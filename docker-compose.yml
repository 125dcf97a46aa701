# One container per service, for the app in ./app. docs/operations.md lists the settings.
#
#   threadline init app
#   deploy/passwords
#   THREADLINE_API_KEY=... docker compose up --build

name: threadline

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # Rotated, unlike the default.

x-service: &service
  <<: *confined
  build:
    context: .
    dockerfile: deploy/Dockerfile
    target: service
    args:
      PACKAGES: ${THREADLINE_PACKAGES:-}
  init: true # Collects the exits of tools' and MCP servers' processes.
  stop_grace_period: 35s # Longer than THREADLINE_DRAIN_SECONDS.
  volumes:
    - type: bind
      source: ${THREADLINE_APP:-./app}
      target: /app
      read_only: true
      bind: {create_host_path: false}
  depends_on:
    agent: {condition: service_healthy} # It alone may create the streams.

x-needs-database: &needs-database
  agent: {condition: service_healthy}
  postgres: {condition: service_healthy}

x-settings: &settings
  THREADLINE_DRAIN_SECONDS: "30"
  THREADLINE_METRICS_HOST: 0.0.0.0
  THREADLINE_METRICS_PORT: "9464"
  # Each is passed on if it is set.
  THREADLINE_LOG_LEVEL:
  THREADLINE_LOG_FORMAT:
  OTEL_EXPORTER_OTLP_ENDPOINT:
  OTEL_EXPORTER_OTLP_HEADERS:
  OTEL_LOGS_EXPORTER:
  OTEL_SERVICE_NAME:
  OTEL_RESOURCE_ATTRIBUTES:
  OTEL_TRACES_SAMPLER:
  OTEL_TRACES_SAMPLER_ARG:
  OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT:

x-database: &database
  THREADLINE_DATABASE_URL: postgresql://threadline:${POSTGRES_PASSWORD:?Run deploy/passwords}@postgres:5432/threadline

x-health: &health
  interval: 15s
  timeout: 10s
  retries: 3
  start_period: 60s
  start_interval: 2s

services:
  nats:
    <<: *confined
    build: {context: ., dockerfile: deploy/Dockerfile, target: nats}
    command: [nats-server, --config, /etc/nats/nats.conf, --store_dir, /data]
    environment:
      # NATS parses the value, so without the inner quotes a password that starts with a digit is a syntax error.
      NATS_AGENT_PASSWORD: "'${NATS_AGENT_PASSWORD:?Run deploy/passwords}'"
      NATS_LLM_PASSWORD: "'${NATS_LLM_PASSWORD:?Run deploy/passwords}'"
      NATS_TOOLS_PASSWORD: "'${NATS_TOOLS_PASSWORD:?Run deploy/passwords}'"
      NATS_MEMORY_PASSWORD: "'${NATS_MEMORY_PASSWORD:?Run deploy/passwords}'"
      NATS_PROJECTOR_PASSWORD: "'${NATS_PROJECTOR_PASSWORD:?Run deploy/passwords}'"
      NATS_GATEWAY_PASSWORD: "'${NATS_GATEWAY_PASSWORD:?Run deploy/passwords}'"
      NATS_CLIENT_PASSWORD: "'${NATS_CLIENT_PASSWORD:?Run deploy/passwords}'"
      NATS_OPERATOR_PASSWORD: "'${NATS_OPERATOR_PASSWORD:?Run deploy/passwords}'"
    volumes: ["nats:/data"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]

  postgres:
    <<: *confined
    image: pgvector/pgvector:pg18
    user: postgres
    environment:
      POSTGRES_USER: threadline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Run deploy/passwords}
      POSTGRES_DB: threadline
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      <<: *health
      # Over TCP, since the image first runs a temporary server that listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, threadline]

  agent:
    <<: *service
    command: [threadline, serve, agent, /app]
    environment:
      <<: *settings
      THREADLINE_NATS_URL: nats://agent:${NATS_AGENT_PASSWORD:?Run deploy/passwords}@nats:4222
    depends_on:
      nats: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, threadline, status, --check, agent]

  llm:
    <<: *service
    command: [threadline, serve, llm, /app]
    environment:
      <<: *settings
      THREADLINE_NATS_URL: nats://llm:${NATS_LLM_PASSWORD:?Run deploy/passwords}@nats:4222
      # Each is passed on if it is set. These take precedence over the file below, so do not put them there.
      OPENAI_API_KEY:
      ANTHROPIC_API_KEY:
      AZURE_OPENAI_API_KEY:
      AZURE_OPENAI_ENDPOINT:
      GEMINI_API_KEY:
      OPENROUTER_API_KEY:
      GROQ_API_KEY:
      DEEPSEEK_API_KEY:
      MISTRAL_API_KEY:
      GENERIC_API_KEY:
    env_file: [{path: deploy/llm.env, required: false}]
    healthcheck:
      <<: *health
      test: [CMD, threadline, status, --check, llm]

  tools:
    <<: *service
    command: [threadline, serve, tools, /app]
    environment:
      <<: *settings
      THREADLINE_NATS_URL: nats://tools:${NATS_TOOLS_PASSWORD:?Run deploy/passwords}@nats:4222
    env_file: [{path: deploy/tools.env, required: false}]
    healthcheck:
      <<: *health
      test: [CMD, threadline, status, --check, tools]

  memory:
    <<: *service
    command: [threadline, serve, memory, /app]
    environment:
      <<: [*settings, *database]
      THREADLINE_NATS_URL: nats://memory:${NATS_MEMORY_PASSWORD:?Run deploy/passwords}@nats:4222
    depends_on: *needs-database
    healthcheck:
      <<: *health
      test: [CMD, threadline, status, --check, memory]

  projector:
    <<: *service
    command: [threadline, serve, projector, /app]
    environment:
      <<: [*settings, *database]
      THREADLINE_NATS_URL: nats://projector:${NATS_PROJECTOR_PASSWORD:?Run deploy/passwords}@nats:4222
      THREADLINE_RETENTION_DAYS:
    depends_on: *needs-database
    healthcheck:
      <<: *health
      test: [CMD, threadline, status, --check, projector]

  gateway:
    <<: *service
    command: [threadline, serve, gateway, /app]
    environment:
      <<: [*settings, *database]
      THREADLINE_NATS_URL: nats://gateway:${NATS_GATEWAY_PASSWORD:?Run deploy/passwords}@nats:4222
      THREADLINE_API_KEY: ${THREADLINE_API_KEY:?Set it to the key that HTTP clients must send}
      THREADLINE_HOST: 0.0.0.0
      THREADLINE_PORT: "8700"
      # Each is passed on if it is set.
      THREADLINE_OIDC_ISSUER:
      THREADLINE_OIDC_AUDIENCE:
      THREADLINE_OIDC_TENANT:
      THREADLINE_OIDC_TENANT_CLAIM:
      THREADLINE_OIDC_ROLES_CLAIM:
      THREADLINE_OIDC_ROLE_PREFIX:
      THREADLINE_CORS_ORIGINS:
      THREADLINE_RATE_LIMIT:
      THREADLINE_TENANT_RATE_LIMITS:
    ports: ["${THREADLINE_PUBLISH:-127.0.0.1:8700}:8700"]
    depends_on: *needs-database
    healthcheck:
      <<: *health
      test: [CMD, threadline, status, --check, gateway]

  # Not a service: docker compose run --rm operator threadline erase ...
  operator:
    <<: *service
    profiles: [operator]
    restart: "no"
    command: [threadline, status]
    environment:
      <<: *database
      THREADLINE_NATS_URL: nats://operator:${NATS_OPERATOR_PASSWORD:?Run deploy/passwords}@nats:4222
    depends_on:
      nats: {condition: service_healthy}
      postgres: {condition: service_healthy}

volumes:
  nats:
  postgres:
