"""How much of everything is done. The targets hold for the defaults."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Plan:
    repeats: int = 3
    seconds: float = 6
    """Of load in each repeat. The warm-up is half as long, and one run at a time a quarter."""
    in_flight: int = 64
    peer_connections: int = 4
    """To Postgres, from each worker. On two cores the peers do best with few."""
    tool_calls: tuple[int, int, int] = (20, 200, 2000)
    tokens: int = 200
    slow_runs: int = 2000
    slow_seconds: float = 2
    streams: int = 2000
    waiting_runs: int = 10_000
    thread_steps: int = 2000
    log_commits: int = 1_000_000
    backlog: int = 50_000
    logged_runs: tuple[int, int] = (2000, 20_000)
    memories: int = 100_000
    searches: int = 200
    children: tuple[int, int] = (100, 1000)
    result_bytes: int = 500_000
    soak_seconds: float = 1200


TINY = Plan(
    repeats=1,
    seconds=0.3,
    in_flight=4,
    tool_calls=(2, 4, 8),
    tokens=5,
    slow_runs=10,
    slow_seconds=0.2,
    streams=10,
    waiting_runs=10,
    thread_steps=30,
    log_commits=500,
    backlog=50,
    logged_runs=(3, 10),
    memories=500,
    searches=20,
    children=(2, 4),
    result_bytes=100,
    soak_seconds=0.5,
)
"""Enough to show that every measure works, and too little to judge by."""
