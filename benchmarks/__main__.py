"""Measure Threadline against its targets. Exits with 1 after a wrong result or a missed target."""

import argparse
import asyncio
import dataclasses
import math
import resource
import signal
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import uvloop

from benchmarks import setting, tables
from benchmarks.measures import (
    backlog,
    fan_out,
    log_size,
    memory_search,
    peers,
    rebuild,
    replay,
    resume,
    scale,
    slow_model,
    soak,
    startup,
    streams,
    tokens,
    waiting,
    workload,
)
from benchmarks.model import ROOT
from benchmarks.plan import TINY, Plan
from benchmarks.report import Report
from benchmarks.rig import keep_to_this_machine
from benchmarks.task import WrongResultError
from threadline.errors import ThreadlineError

SOAK = "soak"
"""It takes 20 minutes, so it runs only when it is named."""

Measure = Callable[[Plan, Report], Awaitable[None]]

SYSTEMS: dict[str, Measure] = {
    "idempotent": workload.idempotent,
    "ticketed": workload.ticketed,
    "gateway": workload.gateway,
    **{name: partial(peers.measure, peer) for name, peer in peers.PEERS.items()},
}
"""They take turns, a round for each repeat, so that a machine whose speed drifts favours none of them."""

MEASURES: dict[str, Measure] = {
    **SYSTEMS,
    "log-size": log_size.measure,
    "tokens": tokens.measure,
    "streams": streams.sse,
    "websockets": streams.websockets,
    "slow-model": slow_model.measure,
    "waiting": waiting.measure,
    "fan-out": fan_out.measure,
    "resume": resume.measure,
    "backlog": backlog.measure,
    "rebuild": rebuild.measure,
    "replay": replay.measure,
    "memory": memory_search.measure,
    "startup": startup.measure,
    "long-thread": scale.thread,
    "wide-fan-out": scale.width,
    "large-results": scale.result,
    "many-threads": scale.threads,
    SOAK: soak.measure,
}
PAGE = ROOT / "docs" / "performance.md"
PATIENCE_SECONDS = 300
"""For one measure, beyond its time under load."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, metavar="NAME", help=f"any of: {', '.join(MEASURES)}")
    parser.add_argument("--repeats", type=int, metavar="N", help=f"by default {Plan.repeats}")
    parser.add_argument("--seconds", type=float, metavar="S", help=f"of load in a repeat, by default {Plan.seconds}")
    parser.add_argument("--peer-connections", type=int, metavar="N", help=f"by default {Plan.peer_connections}")
    parser.add_argument("--tiny", action="store_true", help="check the results at tiny sizes, and judge no target")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every sample to this file too")
    parser.add_argument("--markdown", action="store_true", help="print the tables as Markdown")
    parser.add_argument("--update-docs", action="store_true", help="put the tables in docs/performance.md")
    arguments = parser.parse_args()
    if not all(0 < value < math.inf for value in overrides(arguments).values()):
        parser.error("--repeats, --seconds and --peer-connections must be above 0")
    if arguments.update_docs and (arguments.only or arguments.tiny):
        parser.error("--update-docs replaces every figure, so it cannot go with --only or --tiny")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"there is no folder {arguments.json.parent}")
    if sys.platform != "linux":
        parser.error("the benchmarks read CPU time and memory from /proc, so they need Linux")
    return arguments


def overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name) for name in ("repeats", "seconds", "peer_connections")}
    return {name: value for name, value in given.items() if value is not None}


def prepare_process() -> None:
    keep_to_this_machine()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # The provider holds thousands of calls.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # Unwinds as Ctrl-C does.


async def measure_all(names: list[str], plan: Plan) -> Report:
    report = Report(setting.describe(plan))
    patience = PATIENCE_SECONDS + 2 * plan.repeats * plan.seconds
    rounds = [name for name in names if name in SYSTEMS] * plan.repeats
    for name in [*rounds, *(name for name in names if name not in SYSTEMS)]:
        began = time.monotonic()
        try:
            await asyncio.wait_for(MEASURES[name](plan, report), patience + plan.soak_seconds * (name == SOAK))
        except (WrongResultError, ThreadlineError) as error:
            report.failures.append(f"{name}: {error}")
        except TimeoutError:
            report.failures.append(f"{name}: Timed out after {time.monotonic() - began:.0f} s.")
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    report.compare(workload.COMPARED)
    return report


def main() -> int:
    arguments = parse_arguments()
    plan = dataclasses.replace(TINY if arguments.tiny else Plan(), **overrides(arguments))
    prepare_process()
    report = uvloop.run(measure_all(arguments.only or [name for name in MEASURES if name != SOAK], plan))

    shown = tables.tabulate(report, judge=not arguments.tiny)
    print("\n\n".join(map(tables.as_markdown if arguments.markdown else tables.as_text, shown)))
    missed = [figure.name for figure in report.figures if figure.is_missed and not arguments.tiny]
    if arguments.json:
        document = {"plan": plan, **vars(report), "missed": missed}
        arguments.json.write_bytes(msgspec.json.format(msgspec.json.encode(document)) + b"\n")
    if arguments.update_docs and not report.failures:
        PAGE.write_text(tables.with_figures(PAGE.read_text(), shown))
    return 1 if missed or report.failures else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
