"""Installs packages from conda-forge, with no conda on the machine."""

import sys
from pathlib import Path

from threadline.errors import SetupError
from threadline_cli.stack.programs import cache


def installed(name: str, *specs: str) -> Path:
    """The prefix `name` in the cache, holding the packages that match `specs`."""

    def install(prefix: Path) -> None:
        # In a process of its own, so that the solver's memory and threads do not stay with a long-lived caller.
        command = [sys.executable, "-P", "-m", "threadline_cli.stack.programs.conda_solver", str(prefix), *specs]
        try:
            cache.run_installer(f"install {name} from conda-forge", command)
        except SetupError as error:
            raise SetupError(
                f"{error}\nCheck the network and try again, or install it yourself as docs/running.md describes."
            ) from None

    return cache.installed(name, install)
