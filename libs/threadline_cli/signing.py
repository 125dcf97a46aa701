"""Who makes a decision at the command line, and why."""

import getpass
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from threadline.client.answers import Signing

By = Annotated[str | None, typer.Option("--by", metavar="NAME", help="Who decides. By default, your login name.")]
Reason = Annotated[str | None, typer.Option("--reason", metavar="TEXT", help="Why. It is recorded.")]


def signature(by: str | None, reason: str | None) -> "Signing":
    return {"by": _login_name() if by is None else by, "reason": reason}


def _login_name() -> str | None:
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # A container's user may have no name.
        return None
