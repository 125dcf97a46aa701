"""What the story needs of the stack that it is told on."""

from pathlib import Path
from typing import Protocol


class Stage(Protocol):
    description: str
    nats_url: str
    namespace: str
    database_url: str
    bank: Path
    """Where the refund tool keeps its files."""
    kill_command: str

    def workers(self) -> list[str]:
        """The agent workers that are running."""

    def owner(self) -> str:
        """The worker that drives the one run there is."""

    def kill(self, worker: str) -> None:
        """Returns once it is dead."""

    def died_of_sigkill(self, worker: str) -> bool: ...
