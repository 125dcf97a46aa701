"""`threadline memory`: read and change what is remembered."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from threadline.errors import NotFoundError, SetupError
from threadline_cli.commands.arguments import from_json

if TYPE_CHECKING:
    from threadline.memory.memories import BlockingMemories
    from threadline.memory.requests import MemoryEntry

MAX_SHOWN = 200

_JSON = """JSON, such as '{"size": "M"}'"""

memory = typer.Typer(
    help="Read and change the memories of a user, a thread or an agent.", no_args_is_help=True, rich_markup_mode=None
)

Key = Annotated[str, typer.Argument(metavar="KEY", help="The memory's name.")]
Words = Annotated[str, typer.Argument(metavar="TEXT", help="What to look for.")]
User = Annotated[str | None, typer.Option("--user", metavar="USER", help="This user's memories.")]
Thread = Annotated[str | None, typer.Option("--thread", metavar="THREAD", help="This thread's memories.")]
Agent = Annotated[str | None, typer.Option("--agent", metavar="AGENT", help="This agent's memories.")]
Limit = Annotated[int, typer.Option("--limit", metavar="N", help="The most results.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one line of JSON for each, with nothing shortened.")]


@memory.command()
def remember(
    key: Key,
    value: Annotated[str, typer.Argument(metavar="VALUE", help="What to remember.")],
    user: User = None,
    thread: Thread = None,
    agent: Agent = None,
    ttl: Annotated[float | None, typer.Option("--ttl", metavar="SECONDS", help="Keep it for this long.")] = None,
    short_term: Annotated[bool, typer.Option("--short-term", help="Keep it for an hour.")] = False,
    is_json: Annotated[bool, typer.Option("--json-value", help="Read VALUE as JSON, not as text.")] = False,
) -> None:
    """Store a value, in place of what the key held."""
    stored = from_json("VALUE", value, _JSON) if is_json else value
    with _memories(thread, user, agent) as memories:
        memories.remember(key, stored, ttl=ttl, short_term=short_term)


@memory.command()
def recall(key: Key, user: User = None, thread: Thread = None, agent: Agent = None, as_json: AsJson = False) -> None:
    """Print a key's value. Exits with 1 if there is none."""
    from threadline_cli.terminal.output import print_answer, print_json

    with _memories(thread, user, agent) as memories:
        entry = memories.recall(key)
    if entry is None:
        raise NotFoundError(f"There is no memory {key!r}. It may have expired.")
    print_json(entry) if as_json else print_answer(entry.value)


@memory.command()
def forget(key: Key, user: User = None, thread: Thread = None, agent: Agent = None) -> None:
    """Remove a memory. Exits with 1 if there is none."""
    with _memories(thread, user, agent) as memories:
        if not memories.forget(key):
            raise NotFoundError(f"There is no memory {key!r}. `threadline memory list` shows the keys.")


@memory.command("list")
def list_memories(
    user: User = None,
    thread: Thread = None,
    agent: Agent = None,
    prefix: Annotated[str, typer.Option("--prefix", metavar="TEXT", help="Only keys that begin so.")] = "",
    pattern: Annotated[str | None, typer.Option("--pattern", metavar="JSON", help="Only values that hold it.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the memories, by key."""
    wanted, after = None if pattern is None else from_json("--pattern", pattern, _JSON), None
    with _memories(thread, user, agent) as memories:
        while True:
            page = memories.query(prefix=prefix, pattern=wanted, after=after)
            _print_entries(page.memories, as_json)
            if (after := page.next) is None:
                return


@memory.command()
def search(
    text: Words,
    user: User = None,
    thread: Thread = None,
    agent: Agent = None,
    limit: Limit = 5,
    as_json: AsJson = False,
) -> None:
    """Find memories by their words and meaning, best first."""
    from threadline_cli.terminal.output import notice

    with _memories(thread, user, agent) as memories:
        matches = memories.search(text, limit=limit)
    _print_entries(matches.memories, as_json)
    if matches.note:
        notice(matches.note, "dim")


@memory.command()
def conversations(
    text: Words, user: User = None, thread: Thread = None, limit: Limit = 5, as_json: AsJson = False
) -> None:
    """Find a user's or a thread's past runs by their words, best first."""
    from threadline_cli.terminal.output import one_line, print_json

    with _memories(thread, user, None) as memories:
        runs = memories.search_conversations(text, limit=limit)
    for run in runs:
        if as_json:
            print_json(run)
        else:
            place, said, answered = (one_line(each, MAX_SHOWN) for each in (run.thread, run.input, run.output))
            print(f"{place}\n  > {said}\n  {answered}")


@contextmanager
def _memories(thread: str | None, user: str | None, agent: str | None) -> Iterator["BlockingMemories"]:
    from threadline_cli.connection import connection

    if [thread, user, agent].count(None) != 2:
        raise SetupError("Say whose memories: give exactly one of --user, --thread and --agent.")
    with connection() as client:
        yield client.memory(thread=thread, user=user, agent=agent)


def _print_entries(entries: Iterable["MemoryEntry"], as_json: bool) -> None:
    from threadline_cli.terminal.output import one_line, print_json

    for entry in entries:
        if as_json:
            print_json(entry)
        else:
            print(f"{one_line(entry.key, MAX_SHOWN)}\t{one_line(entry.value, MAX_SHOWN)}")
