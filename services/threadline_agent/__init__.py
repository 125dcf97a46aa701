"""The agent service: owns threads, decides their steps and writes their events."""
