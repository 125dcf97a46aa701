"""Memory's tools, as a model sees them. None has an argument that names whose memory it is."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from threadline.core.steps import ToolSpec
from threadline.core.values import Record
from threadline.memory import requests
from threadline.memory.options import ScopeKind

MAX_FOUND = 20

Key = Annotated[str, Meta(description="A short name for one fact, such as 'diet' or 'delivery address'.")]
Words = Annotated[str, Meta(description="What to look for, as a few words or a question.")]
Limit = Annotated[int, Meta(ge=1, le=MAX_FOUND, description="The most results to give.")]


class Remember(Record, frozen=True):
    """Save a fact in {whose}. It replaces whatever was saved under the same key, so reuse a key to correct a fact."""

    key: Key
    value: Annotated[str, Meta(description="The fact, as a sentence that makes sense without this conversation.")]
    short_term: Annotated[bool, Meta(description="True to keep it for only an hour.")] = False

    def operation(self, id: str) -> requests.Operation:
        return requests.Remember(id, {self.key: self.value}, requests.SHORT_TERM_SECONDS if self.short_term else None)


class Recall(Record, frozen=True):
    """Read the fact that is saved under an exact key in {whose}. If you do not know the key, use search_memory."""

    key: Key

    def operation(self, id: str) -> requests.Operation:
        return requests.Recall(self.key)


class SearchMemory(Record, frozen=True):
    """Find facts in {whose}. Gives the best matches with their keys."""

    query: Words
    limit: Limit = requests.DEFAULT_RESULTS

    def operation(self, id: str) -> requests.Operation:
        return requests.Search(self.query, self.limit)


class Forget(Record, frozen=True):
    """Remove the fact under an exact key from {whose}, when it is no longer true or you are asked to forget it."""

    key: Key

    def operation(self, id: str) -> requests.Operation:
        return requests.Forget(id, self.key)


class SearchConversations(Record, frozen=True):
    """Find what was said in {past}, by its words. Gives each matching message with its answer."""

    query: Words
    limit: Limit = requests.DEFAULT_RESULTS

    def operation(self, id: str) -> requests.Operation:
        return requests.SearchConversations(self.query, self.limit)


Arguments = Remember | Recall | SearchMemory | Forget | SearchConversations

_TOOLS: dict[str, type[Arguments]] = {
    "remember": Remember,
    "recall": Recall,
    "search_memory": SearchMemory,
    "forget": Forget,
    "search_conversations": SearchConversations,
}
_WHOSE = {
    "thread": "your memory of this conversation",
    "user": "your memory of this user, which lasts from one conversation to the next",
    "agent": "your shared memory, which every user's conversations can read and so must hold nobody's personal details",
}
_PAST = {"thread": "earlier turns of this conversation", "user": "this user's earlier conversations"}


def tools_of(kind: ScopeKind) -> dict[str, type[Arguments]]:
    """An agent's conversations are all its customers', so its scope has no tool to search them."""
    return {name: form for name, form in _TOOLS.items() if form is not SearchConversations or kind in _PAST}


def specs_of(kind: ScopeKind) -> tuple[ToolSpec, ...]:
    return tuple(_spec(name, form, kind) for name, form in tools_of(kind).items())


def _spec(name: str, form: type[Arguments], kind: ScopeKind) -> ToolSpec:
    schema: dict[str, Any] = msgspec.json.schema_components([form])[1][form.__name__]
    del schema["title"]
    description = schema.pop("description").format(whose=_WHOSE[kind], past=_PAST.get(kind))
    return ToolSpec(name, description, schema, idempotent=True, read_only=name not in ("remember", "forget"))
