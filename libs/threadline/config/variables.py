"""`${NAME}` and `${NAME:default}`, and the .env file that can supply them."""

import io
import os
import re
from collections.abc import Callable
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from threadline.config.files import decode, mistake, read_bytes

# `:-` is how a shell and Compose spell the same thing. `$${` stands for a literal `${`.
REFERENCE = re.compile(r"\$\$\{|\$\{(?P<name>[A-Za-z_]\w*)(?::-?(?P<default>[^}]*))?\}")

_NAME = re.compile(r"[\w.-]+")
_CURLY_QUOTES = "\u201c\u2018\u201e"


class UnsetVariableError(KeyError):
    pass


def read_dotenv(folder: Path) -> dict[str, str]:
    """The variables in the folder's .env. The process's environment is left as it is."""
    file = folder / ".env"
    if file.is_dir():  # A common name for a virtual environment.
        return {}
    text = decode(file, read_bytes(file) or b"")
    for binding in parse_stream(io.StringIO(text)):
        source = binding.original.string
        line = binding.original.line + source[: len(source) - len(source.lstrip())].count("\n")
        if binding.error or "\0" in source or (binding.key and not _NAME.fullmatch(binding.key)):
            raise mistake(file, line, "This cannot be read. Write NAME=value, and close any quote that it opens.")
        if binding.value and binding.value[0] in _CURLY_QUOTES:
            raise mistake(file, line, 'The value is in curly quotes. Use straight ones (") or none.')
    return {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value is not None}


def look_up(name: str, folder: Path) -> str | None:
    """Keeps nothing, so that a process holds only the variables that it asked for."""
    return os.environ[name] if name in os.environ else read_dotenv(folder).get(name)


def substitute(text: str, variable: Callable[[str], str | None]) -> str:
    def value_of(reference: re.Match[str]) -> str:
        if reference["name"] is None:
            return "${"
        value = variable(reference["name"])
        if reference["default"] is not None:
            return value or reference["default"]
        if value is None:
            raise UnsetVariableError(reference["name"])
        return value

    return REFERENCE.sub(value_of, text)
