"""Adapters for standard protocols. Each exposes `ROUTES`, and tells a run by way of `narration`."""
