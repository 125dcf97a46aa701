"""Topics and broadcasts: one message that starts a run of each of several agents."""
