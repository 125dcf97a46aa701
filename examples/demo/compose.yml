# What the demo adds to docker-compose.yml: a scripted model, a folder for the ledger, and ports for its own checks.

services:
  nats:
    ports: ["127.0.0.1::4222"]

  postgres:
    ports: ["127.0.0.1::5432"]

  agent:
    deploy: {replicas: 2}

  llm:
    environment:
      GENERIC_BASE_URL: http://model:8000/v1
      GENERIC_API_KEY: none
    depends_on:
      model: {condition: service_started}

  tools:
    environment: {DEMO_BANK: /bank}
    volumes: ["${DEMO_BANK:?The demo sets it}:/bank"]

  model:
    build: {context: ., dockerfile: deploy/Dockerfile, target: service}
    command: [python, /app/scripted_model.py, 0.0.0.0, "8000"]
    init: true
    cap_drop: [ALL]
    volumes: ["${THREADLINE_APP:?The demo sets it}:/app:ro"]
