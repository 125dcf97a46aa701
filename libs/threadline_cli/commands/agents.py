"""`threadline agents`: find agents, and make them at run time."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from threadline.errors import SetupError
from threadline_cli.commands.arguments import AgentName, AsJson, from_json

agents = typer.Typer(rich_markup_mode=None)


@agents.callback(invoke_without_command=True)
def list_agents(
    ctx: typer.Context,
    capability: Annotated[str | None, typer.Option("--capability", metavar="NAME", help="Only those with it.")] = None,
    tag: Annotated[str | None, typer.Option("--tag", metavar="TAG", help="Only those with it.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the agents and whether a worker serves each, or make one at run time."""
    if ctx.invoked_subcommand is None:
        from threadline_cli.connection import with_client
        from threadline_cli.terminal import listings, output

        listed = with_client(lambda client: client.agents(capability=capability, tag=tag))
        if not (listed or as_json) and (capability, tag) != (None, None):
            output.notice("No agent matches.")
        else:
            (output.print_json if as_json else listings.print_agents)(listed)


@agents.command()
def show(agent: AgentName) -> None:
    """Print all that is registered of an agent, as JSON."""
    from threadline_cli.connection import with_client
    from threadline_cli.terminal.output import print_json

    print_json(with_client(lambda client: client.get_agent(agent)))


@agents.command("set")
def set_agent(
    agent: AgentName,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Its keys, as YAML or JSON. - reads standard input.")],
) -> None:
    """Create a run-time agent, or replace its definition."""
    from threadline.config.document import Document
    from threadline.config.files import decode
    from threadline.config.runtime_agents import typed_definition
    from threadline.core.values import MAX_VALUE_BYTES
    from threadline_cli.connection import with_client
    from threadline_cli.terminal.output import notice

    if str(file) == "-":
        document = Document(file := Path("Standard input"), decode(file, sys.stdin.buffer.read(MAX_VALUE_BYTES)))
    elif file.is_file():
        document = Document(file)
    else:
        raise SetupError(f"{file} is not a file. Name one with the agent's keys, such as `instruction`.")
    listed = with_client(lambda client: client.set_agent(agent, typed_definition(document)))
    notice(f"{listed.name} is at revision {listed.revision}.", "dim")


@agents.command()
def stop(agent: AgentName) -> None:
    """Have a run-time agent refuse new runs. It finishes those that it has."""
    from threadline_cli.connection import with_client

    with_client(lambda client: client.stop_agent(agent))


@agents.command()
def start(agent: AgentName) -> None:
    """Have a stopped agent take runs again."""
    from threadline_cli.connection import with_client

    with_client(lambda client: client.start_agent(agent))


@agents.command()
def delete(agent: AgentName) -> None:
    """Delete a run-time agent, or one that was removed from its files, with its schedules and subscriptions."""
    from threadline_cli.connection import with_client
    from threadline_cli.terminal.output import notice

    if not with_client(lambda client: client.delete_agent(agent)):
        notice(f"There was no agent {agent!r}.")


@agents.command()
def pipeline(
    through: Annotated[list[str] | None, typer.Argument(metavar="[CAPABILITY]...", help="One for each stage.")] = None,
    input: Annotated[str | None, typer.Option("--input", metavar="SCHEMA", help="What it takes.")] = None,
    output: Annotated[str | None, typer.Option("--output", metavar="SCHEMA", help="What it gives.")] = None,
) -> None:
    """Find agents whose types lead from one to the next. Prints a chain, which `set` takes."""
    from threadline_cli.connection import with_client
    from threadline_cli.terminal.output import print_json

    wanted = """a JSON Schema, such as '{"type": "string"}'"""
    takes = from_json("--input", input or "{}", wanted, dict)
    gives = from_json("--output", output or "{}", wanted, dict)
    names = with_client(lambda client: client.find_pipeline(input=takes, output=gives, through=through or ()))
    print_json({"type": "chain", "sequence": names})
