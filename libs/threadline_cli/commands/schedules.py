"""`threadline schedules`: cron and delayed starts."""

from datetime import datetime
from typing import Annotated, Literal

import typer

from threadline.errors import NotFoundError, SetupError
from threadline_cli.commands.arguments import AgentName, AsJson, Id, Input, User

schedules = typer.Typer(rich_markup_mode=None)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The schedule's name.")]


@schedules.callback(invoke_without_command=True)
def list_schedules(ctx: typer.Context, as_json: AsJson = False) -> None:
    """List the schedules, change them, or start an agent later."""
    if ctx.invoked_subcommand is None:
        from threadline_cli.connection import with_client
        from threadline_cli.terminal import listings, output

        listed = with_client(lambda client: client.schedules())
        (output.print_json if as_json else listings.print_schedules)(listed)


@schedules.command("set")
def set_schedule(
    name: Name,
    cron: Annotated[str, typer.Argument(metavar="CRON", help='Such as "0 9 * * MON-FRI" or @daily.')],
    agent: AgentName,
    text: Input,
    timezone: Annotated[str, typer.Option("--timezone", metavar="ZONE", help="Such as Europe/Paris.")] = "UTC",
    overlap: Annotated[
        Literal["skip", "queue", "cancel", "allow"], typer.Option("--overlap", help="While an earlier run goes on.")
    ] = "skip",
    missed: Annotated[Literal["once", "skip"], typer.Option("--missed", help="For ticks in an outage.")] = "once",
    user: User = None,
    timeout: Annotated[float | None, typer.Option("--timeout", metavar="SECONDS", help="For each run.")] = None,
    as_json: AsJson = False,
) -> None:
    """Create a schedule, or change the one of that name."""
    from threadline.store.schedules import Schedule
    from threadline_cli.connection import with_client
    from threadline_cli.terminal import listings, output

    schedule = Schedule(cron, text, timezone, overlap, missed, user, timeout)
    listed = with_client(lambda client: client.set_schedule(name, agent, schedule))
    output.print_json(listed) if as_json else listings.print_schedules([listed])


@schedules.command()
def pause(name: Name) -> None:
    """Start no more runs until it is resumed."""
    from threadline_cli.connection import with_client

    with_client(lambda client: client.pause_schedule(name))


@schedules.command()
def resume(name: Name) -> None:
    """Go on from the next tick."""
    from threadline_cli.connection import with_client

    with_client(lambda client: client.resume_schedule(name))


@schedules.command()
def delete(name: Name) -> None:
    """Remove a schedule. Exits with 1 if there is none."""
    from threadline_cli.connection import with_client

    if not with_client(lambda client: client.delete_schedule(name)):
        raise NotFoundError(f"There is no schedule {name!r}. `threadline schedules` lists them.")


@schedules.command()
def once(
    agent: AgentName,
    text: Input,
    at: Annotated[str | None, typer.Option("--at", metavar="TIME", help="Such as 2030-01-31T09:00+01:00.")] = None,
    delay: Annotated[float | None, typer.Option("--delay", metavar="SECONDS", help="In place of --at.")] = None,
    id: Id = None,
    user: User = None,
    as_json: AsJson = False,
) -> None:
    """Start an agent later. Prints the thread and the id of a run that can be cancelled."""
    from threadline_cli.connection import with_client
    from threadline_cli.terminal.output import print_started

    if (at is None) == (delay is None):
        raise SetupError("Say when: give exactly one of --at and --delay.")
    try:
        time = None if at is None else datetime.fromisoformat(at)
    except ValueError:
        raise SetupError("--at must be a time such as 2030-01-31T09:00+01:00.") from None
    run = with_client(lambda client: client.run_later(agent, text, at=time, delay=delay, id=id, user=user))
    print_started(run, as_json)
