"""The `threadline` command."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from threadline.errors import SetupError, ThreadlineError, UnavailableError
from threadline_cli.commands.agents import agents
from threadline_cli.commands.answer import answer
from threadline_cli.commands.archives import export, import_, restore
from threadline_cli.commands.cancel import cancel
from threadline_cli.commands.chat import chat
from threadline_cli.commands.check import check
from threadline_cli.commands.checkpoints import checkpoints
from threadline_cli.commands.dev import dev
from threadline_cli.commands.erase import erase
from threadline_cli.commands.events import Paced, events
from threadline_cli.commands.fork import fork
from threadline_cli.commands.graph import graph
from threadline_cli.commands.init import init
from threadline_cli.commands.keys import keys
from threadline_cli.commands.memory import memory
from threadline_cli.commands.pausing import pause, resume
from threadline_cli.commands.rebuild import rebuild
from threadline_cli.commands.registries import models, tools
from threadline_cli.commands.replay import replay
from threadline_cli.commands.run import run
from threadline_cli.commands.schedules import schedules
from threadline_cli.commands.serve import serve
from threadline_cli.commands.show import show
from threadline_cli.commands.signal import signal
from threadline_cli.commands.status import status
from threadline_cli.commands.threads import threads
from threadline_cli.commands.topics import topics
from threadline_cli.commands.verify import verify
from threadline_cli.commands.waiting import waiting
from threadline_cli.exits import Exit
from threadline_cli.lean_import import import_nats


class Commands(TyperGroup):
    """Turns the ways in which any command can end into exit codes."""

    def invoke(self, ctx: Any) -> Any:
        if not {"-h", "--help"} & set(ctx.args):
            import_nats()
        try:
            return super().invoke(ctx)
        except ThreadlineError as error:
            from threadline.logs import escape

            print(escape(str(error), keep="\n"), file=sys.stderr)
            if isinstance(error, SetupError):
                raise typer.Exit(Exit.SETUP) from None
            raise typer.Exit(Exit.UNAVAILABLE if isinstance(error, UnavailableError) else Exit.FAILED) from None
        except BrokenPipeError:
            # Python flushes once more as it exits, and would complain again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(Exit.READER_GONE) from None


app = typer.Typer(
    cls=Commands,
    help="Run AI agents that survive crashes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"threadline {version('threadline')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version and exit.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


for command in (
    init,
    check,
    dev,
    run,
    chat,
    threads,
    events,
    show,
    replay,
    fork,
    waiting,
    answer,
    pause,
    resume,
    cancel,
    signal,
    erase,
    rebuild,
    verify,
    export,
    import_,
    restore,
    graph,
    tools,
    models,
    status,
    serve,
):
    app.command(command.__name__.rstrip("_"), cls=Paced if command is events else None)(command)
app.add_typer(agents, name="agents")
app.add_typer(topics, name="topics")
app.add_typer(schedules, name="schedules")
app.add_typer(checkpoints, name="checkpoints")
app.add_typer(keys, name="keys")
app.add_typer(memory, name="memory")


def main() -> None:
    # Imports make many objects and almost no garbage. Walking them, then and on the way out, is a third of a command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # An answer must not be lost to a narrow locale.
    app(prog_name="threadline")
