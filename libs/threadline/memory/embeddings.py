"""What the memory service and the llm service say about embeddings. None of it is stored."""

from threadline.core.values import Failure, Record

EMBED_SECONDS = 30.0
"""How long the llm service works on one request. It makes one attempt, and leaves the next to its caller."""

MAX_TEXTS = 128


class Embed(Record, frozen=True):
    model: str
    texts: list[str]


class Embedded(Record, frozen=True, forbid_unknown_fields=False):
    """Holds `error`, or else one vector for each text."""

    model: str = ""
    """With any alias resolved. Vectors compare only with others of the same model and length."""
    vectors: list[list[float]] = []
    error: Failure | None = None
