"""The `threadline` command."""

import sys

import typer

from threadline.errors import SetupError, ThreadlineError, UnavailableError
from threadline_cli.commands.dev import dev
from threadline_cli.commands.serve import serve
from threadline_cli.exits import Exit

app = typer.Typer(
    help="Run AI agents that survive crashes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (dev, serve):
    app.command()(command)


def main() -> None:
    try:
        app(prog_name="threadline")
    except ThreadlineError as error:
        from threadline.logs import escape

        print(escape(str(error), keep="\n"), file=sys.stderr)
        if isinstance(error, SetupError):
            sys.exit(Exit.SETUP)
        sys.exit(Exit.UNAVAILABLE if isinstance(error, UnavailableError) else Exit.FAILED)
