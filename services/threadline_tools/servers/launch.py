"""Turns a server's entry in the config into a process to start, its roots, and the secrets to hide."""

import os
import shutil
import sys
from itertools import pairwise
from pathlib import Path

from mcp import StdioServerParameters
from mcp_types import Root
from pydantic import FileUrl, ValidationError

from threadline.config import ServerConfig
from threadline.config.redaction import MIN_HIDDEN_CHARACTERS, secrets_in
from threadline.errors import SetupError
from threadline_tools.servers.web import credentials_of

_TETHER = Path(__file__).with_name("tether.py")


def parameters(config: ServerConfig, folder: Path) -> StdioServerParameters:
    cwd = Path(config.cwd or folder)
    if not cwd.is_dir():
        raise SetupError(f"Its cwd, {cwd}, is not a folder. Create it, or correct the entry under mcp.servers.")
    env = dict(config.env)
    command = [_find(config.command or "", cwd, env.get("PATH", os.environ.get("PATH", os.defpath))), *config.args]
    if sys.platform == "linux":
        command = [sys.executable, "-I", "-S", str(_TETHER), str(os.getpid()), *command]
    return StdioServerParameters(command=command[0], args=command[1:], env=env, cwd=cwd)


def roots_of(config: ServerConfig, folder: Path) -> list[Root]:
    """A root may be given as a path, relative to `folder`."""
    roots = []
    for root in config.roots:
        uri = root.uri if "://" in root.uri else (folder / Path(root.uri).expanduser()).resolve().as_uri()
        try:
            roots.append(Root(uri=FileUrl(uri), name=root.name))
        except ValidationError:
            raise SetupError("One of its roots is not a path or a file:// address. Correct it.") from None
    return roots


def secrets_of(config: ServerConfig) -> set[str]:
    """What errors must not show: its credentials, any value in its env, and that of an option such as --token."""
    options = dict(pairwise(config.args)) | dict(each.split("=", 1) for each in config.args if "=" in each)
    flagged = secrets_in({name: value for name, value in options.items() if name.startswith("-")})
    return flagged | {
        value for value in (*config.env.values(), *credentials_of(config)) if len(value) >= MIN_HIDDEN_CHARACTERS
    }


def _find(command: str, cwd: Path, path: str) -> str:
    """Also looks beside Python, where pip puts a server's command, since its environment need not be activated."""
    wanted = str(cwd / Path(command).expanduser()) if os.sep in command else command
    if found := shutil.which(wanted, path=os.pathsep.join([path, str(Path(sys.executable).parent)])):
        return str(Path(found).absolute())
    raise SetupError(
        f"Its command, {command.split(' ')[0]!r}, was not found or cannot be run. "
        "Install it or give its full path, and put any arguments under args."
    )
