"""The local stack: real NATS, real Postgres and the services, as supervised processes."""
