"""Wire formats: a request to bytes, and bytes to a reply. Nothing here does I/O or reads a clock."""

from typing import Literal, Protocol

import httpx

from threadline.calls import ModelRequest
from threadline.core.messages import Prompt
from threadline.core.steps import ModelReply

Piece = tuple[Literal["text", "reasoning"], str]


class Reader(Protocol):
    """Reads one response, however its bytes are split. Both methods raise `ProviderError`."""

    events: int
    """How many it has read. Keep-alive comments do not count."""
    is_whole: bool
    """The model has finished, though usage or an error may yet follow."""
    is_over: bool
    """The provider has said that nothing follows."""

    def feed(self, data: bytes) -> list[Piece]:
        """What the model wrote in `data`. Empty data ends the response."""

    def reply(self) -> ModelReply: ...


class Format(Protocol):
    """One provider's way to ask for a reply."""

    def url(self, base: httpx.URL) -> httpx.URL:
        """Where requests go, given the provider's `base_url`."""

    def key_headers(self, key: str) -> dict[str, str]:
        """The key's header, unless the key is empty, and any other that the format requires."""

    def reply_limit(self, prompt: Prompt, model: str) -> float | None:
        """The most tokens that the model may write if it is sent no cap. None if that is unknown."""

    def encode(self, request: ModelRequest, model: str, cap: int | None = None) -> bytes:
        """`cap` limits the reply's tokens, reasoning included, in place of any other limit."""

    def reader(self, model: str) -> Reader: ...
