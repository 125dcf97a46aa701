"""What is to be erased, and the account of what was. Both hold names and counts, and no content."""

from typing import Literal

from msgspec import Struct

from threadline.core.values import digest

Kind = Literal["thread", "user", "tenant", "retention"]


class Target(Struct, frozen=True):
    tenant: str
    kind: Kind
    name: str

    @property
    def cause(self) -> str:
        return digest((self.tenant, self.kind, self.name))


class Receipt(Struct):
    target: Target
    at: float
    is_preview: bool
    """If so, nothing was changed, and the rest says what would go."""
    threads: list[str]
    nats: dict[str, int]
    """Messages, by what they were."""
    postgres: dict[str, int]
    """Rows, by table, as counted before the first tombstone."""
    remaining: list[str]
    """What is not known to be gone. Unless it is empty, erase again."""
    notes: list[str]
