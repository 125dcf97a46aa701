"""Each hook writes a line to the ledger and counts itself in the state."""

import os
import signal
import time
from pathlib import Path

from threadline import App, Plugin, Toolbox, ToolContext
from threadline.plugins import register_plugin

FOLDER = Path(__file__).parent


def note(ctx, what):
    with (FOLDER / f"{ctx.thread}.ledger").open("a") as ledger:
        ledger.write(f"{what}\n")
    ctx.state["seen"].append(what)
    while what == ctx.metadata.get("hold") and not (FOLDER / f"{ctx.thread}.open").exists():
        time.sleep(0.02)
    if what == ctx.metadata.get("kill") and not (FOLDER / f"{ctx.thread}.open").exists():
        os.kill(os.getpid(), signal.SIGKILL)


@register_plugin("ledger")
def ledger(phases):
    plugin = Plugin()
    for phase in phases:
        setattr(plugin, phase, lambda ctx, phase=phase: note(ctx, f"{phase} {ctx.turn}"))
    return plugin


def work(ctx: ToolContext) -> str:
    note(ctx, "work")
    return "Worked."


app = App(Toolbox("bench", [work]))
