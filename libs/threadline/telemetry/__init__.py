"""What the services tell an operator: logs, metrics and traces. docs/telemetry.md is the manual."""
