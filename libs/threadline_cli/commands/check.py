"""`threadline check`: whether a project would work, with no stack running."""

import os
from pathlib import Path

import typer

from threadline_cli.commands.arguments import Directory
from threadline_cli.exits import Exit


def check(directory: Directory = Path()) -> None:
    """Validate the files in DIR, and try each model and MCP server.

    It starts each server's command, and asks each model in use for a few tokens.
    """
    import asyncio

    from threadline.config import load_config
    from threadline.logs import configure_logging
    from threadline.project import load_project
    from threadline_cli.checking.findings import Finding, show, summary
    from threadline_cli.stack.environment import environment_for, read_environment
    from threadline_cli.terminal.output import out

    folder = load_config(directory).folder
    # What app.py and the servers would find under `dev`.
    os.environ.update(environment_for("tools", read_environment(folder, {})))
    os.chdir(folder)
    project = load_project(folder)
    configure_logging("critical")  # The services' code logs the failures that the report gives.

    async def report() -> list[Finding]:
        from threadline_cli.checking.trials import check_project

        findings = []
        async for finding in check_project(project):
            show(finding)
            findings.append(finding)
        return findings

    findings = asyncio.run(report())
    out.print(f"\n{summary(findings)}")
    if any(finding.verdict == "failed" for finding in findings):
        raise typer.Exit(Exit.FAILED)
