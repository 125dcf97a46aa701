"""The registries, and what waits, as tables for a person."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from rich.cells import cell_len
from rich.text import Text

from threadline.client.checkpoints import Checkpoint
from threadline.client.directory import ListedAgent, ListedProvider, ListedToolbox
from threadline.client.keys import ListedKey
from threadline.client.schedules import ListedSchedule
from threadline.core.runs import Waiting
from threadline.logs import escape
from threadline.store.registry import ToolInfo
from threadline.topics.audience import Subscription
from threadline_cli.terminal.output import notice, one_line, out, printable
from threadline_cli.terminal.questions import how_to_answer, kind_of
from threadline_cli.terminal.timeline import call_text

if TYPE_CHECKING:
    from threadline.postgres.listings import ThreadSummary

MAX_CELL_CHARACTERS = 80

_STYLES = {"offline": "red", "problem": "yellow", "stopped": "yellow", "paused": "yellow"}

Row = tuple[str, ...]
"""A name, its status, and then any other cells."""


def print_agents(agents: Sequence[ListedAgent]) -> None:
    """The column of capabilities is there only if an agent has one."""
    extra = int(any(each.capabilities for each in agents))
    rows = [
        (
            each.name,
            "stopped" if each.stopped else _status(each.online),
            _join(each.models),
            _join([*each.tools, *each.toolboxes]),
            *[_join(each.capabilities)] * extra,
            each.description,
        )
        for each in agents
    ]
    _print_table(("agent", "status", "models", "tools", *["capabilities"] * extra, "description"), rows)


def print_subscriptions(subscriptions: Sequence[Subscription]) -> None:
    rows = [(each.topic, "declared" if each.declared else "added", each.agent) for each in subscriptions]
    _print_table(("topic", "source", "agent"), rows, if_none="No agent is subscribed to a topic.")


def print_schedules(schedules: Sequence[ListedSchedule]) -> None:
    def local(time: float | None, zone: str) -> str:
        return "-" if time is None else datetime.fromtimestamp(time, ZoneInfo(zone)).isoformat()

    rows = [
        (
            each.name,
            "paused" if each.paused else "active",
            each.agent,
            f"{each.cron} {each.timezone}",
            local(each.next, each.timezone),
            (each.last and (each.last.skipped or each.last.thread)) or "-",
        )
        for each in schedules
    ]
    _print_table(("schedule", "status", "agent", "cron", "next", "last"), rows, if_none="There is no schedule.")


def print_checkpoints(checkpoints: Sequence[Checkpoint]) -> None:
    rows = [
        (each.name, "automatic" if each.automatic else "named", str(each.event), _moment(each.saved))
        for each in checkpoints
    ]
    _print_table(("checkpoint", "kind", "event", "saved"), rows, if_none="None is named, and no run has ended.")


def print_keys(keys: Sequence[ListedKey]) -> None:
    rows = [(each.name, _join(each.roles), _moment(each.created), _moment(each.expires)) for each in keys]
    _print_table(("key", "roles", "created", "expires"), rows, if_none="This tenant has no key.")


def print_toolboxes(toolboxes: Sequence[ListedToolbox]) -> None:
    rows = [
        (box.name, _status(box.online, box.problem), *cells)
        for box in toolboxes
        for cells in [_tool_cells(tool) for tool in box.tools] or [("-", "-", "")]
    ]
    _print_table(("toolbox", "status", "tool", "rules", "description"), rows)
    _print_problems(toolboxes)


def print_providers(providers: Sequence[ListedProvider]) -> None:
    rows = [
        (each.name, _status(each.online, each.problem), each.format or "-", model)
        for each in providers
        for model in [*each.models, *(f"{alias} = {model}" for alias, model in each.aliases.items())] or ["-"]
    ]
    _print_table(("provider", "status", "format", "model"), rows)
    _print_problems(providers)


def print_threads(threads: "Sequence[ThreadSummary]") -> None:
    rows = [
        (each.id, each.status, each.agent or "-", each.user or "-", _moment(each.updated_at), each.title or "")
        for each in threads
    ]
    _print_table(("thread", "status", "agent", "user", "active", "began with"), rows, if_none="No thread was found.")


def print_waiting(items: Sequence[Waiting]) -> None:
    """Under each row is its command, which is never shortened."""
    if not items:
        notice("Nothing waits for a person.")
        return
    rows = [
        (
            item.thread,
            kind_of(item).replace("_", " "),
            _moment(item.since),
            _moment(item.expires),
            call_text(item.tool, item.arguments or {}) if item.tool and item.kind != "question" else item.text,
        )
        for item in items
    ]
    commands = [f"  {escape(how_to_answer(item))}" for item in items]
    _print_table(("thread", "kind", "since", "expires", "what"), rows, commands)


def _moment(at: float | None) -> str:
    return "never" if at is None else f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}"


def _tool_cells(tool: ToolInfo) -> Row:
    rules = [rule for rule, holds in (("approval", tool.approval), ("idempotent", tool.idempotent)) if holds]
    return tool.name, _join(rules), tool.description.strip().partition("\n")[0]


def _status(online: bool, problem: str | None = None) -> str:
    return "offline" if not online else "problem" if problem else "online"


def _join(names: Iterable[str]) -> str:
    return ", ".join(names) or "-"


def _print_table(headings: Row, rows: Sequence[Row], notes: Sequence[str] = (), *, if_none: str = "") -> None:
    """Each row is one line however narrow the terminal, so that no name is broken and `grep` finds it."""
    if not rows:
        notice(
            if_none or f"No {headings[0]} has registered. Each does when its service starts: see `threadline status`."
        )
        return
    table = [[one_line(cell, MAX_CELL_CHARACTERS) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    for index, row in enumerate(table):
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        line = Text("  ".join(padded).rstrip(), "dim" if row is table[0] else _STYLES.get(row[1], ""))
        if out.is_terminal:
            line.truncate(out.width, overflow="ellipsis")
        out.print(line, soft_wrap=True)
        if notes and index:
            out.print(notes[index - 1], style="cyan", soft_wrap=True)


def _print_problems(entries: Iterable[ListedToolbox | ListedProvider]) -> None:
    for entry in entries:
        if entry.problem:
            out.print(f"\n{escape(entry.name)}: {printable(entry.problem)}", style="yellow", soft_wrap=True)
