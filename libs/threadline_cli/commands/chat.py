"""`threadline chat`: one run after another on a thread."""

import contextlib
import functools
import importlib
import itertools
import secrets
import shlex
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from threadline.errors import NotFoundError
from threadline_cli.commands.arguments import AgentName, User
from threadline_cli.exits import Exit

if TYPE_CHECKING:
    from threadline.client import Client


def chat(
    agent: AgentName,
    thread: Annotated[
        str | None, typer.Option("--thread", metavar="THREAD", help="The thread to continue, or a new one's name.")
    ] = None,
    user: User = None,
    model: Annotated[str | None, typer.Option("--model", metavar="MODEL", help="In place of the agent's own.")] = None,
) -> None:
    """Talk with an agent, a line at a time.

    Ctrl-C cancels the run in progress, and Ctrl-D leaves. In a pipe it stops at the first run that does not complete,
    and exits as `run` does.
    """
    from threadline_cli.connection import connection, with_client
    from threadline_cli.terminal.following import follow, on_a_terminal
    from threadline_cli.terminal.output import notice

    thread = f"chat-{secrets.token_hex(6)}" if thread is None else thread
    unfinished = with_client(functools.partial(_unfinished_runs, agent, thread))
    is_interactive = on_a_terminal() and sys.stdin.isatty()
    if is_interactive:
        notice(f"Talking with {agent} on the thread {thread}. Ctrl-D leaves.", "dim")
    code = Exit.OK
    with connection() as client:
        # A new message would only queue behind a run that still waits, so those come first.
        earlier = (client.watch(thread, id) for id in unfinished)
        lines = _typed_lines() if is_interactive else sys.stdin
        texts = filter(None, map(str.strip, lines))
        new = (client.stream(agent, text, thread=thread, user=user, model=model) for text in texts)
        for updates in itertools.chain(earlier, new):
            outcome = follow(client, updates).code
            if outcome == Exit.WAITING or (outcome != Exit.OK and not is_interactive):
                code = outcome
                break
    if is_interactive:
        again = ["threadline", "chat", agent, "--thread", thread, *(() if user is None else ("--user", user))]
        notice(f"To continue: {shlex.join(again)}", "dim")
    raise typer.Exit(code)


async def _unfinished_runs(agent: str, thread: str, client: "Client") -> list[str]:
    """Also refuses an unknown agent, before the person has typed anything."""
    from threadline.core.thread import Address
    from threadline.core.values import check_name

    check_name("agent name", agent)
    check_name("thread id", thread)
    store, address = client.store, Address(client.tenant, thread)
    if not await store.registry.knows(agent, client.tenant):
        raise NotFoundError(await store.registry.explain_unknown(agent, client.tenant))
    fold = await store.log.load(address, await store.log.head(address))
    return list(fold.thread.queue) if fold.agent == agent else []


def _typed_lines() -> Iterator[str]:
    with contextlib.suppress(ImportError):
        importlib.import_module("readline")  # Gives `input` line editing and history.
    try:
        while True:
            yield input("\n> ")
    except (EOFError, KeyboardInterrupt):
        print()
