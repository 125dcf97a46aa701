"""Reads a user's text file however their editor saved it, and words what is wrong with it."""

import codecs
import difflib
from collections.abc import Iterable
from pathlib import Path

from threadline.errors import SetupError

MAX_FILE_BYTES = 1024 * 1024
BEGINNING_BYTES = 64 * 1024

# UTF-32 comes first, since its little-endian mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


def mistake(file: Path | str, line: int | None, text: str) -> SetupError:
    return SetupError(f"{file}, line {line}: {text}" if line else f"{file}: {text}")


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that gives the likeliest of `known`, or else all of them."""
    by_lower_case = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[close[0]]!r}?"
    return f"Use one of: {', '.join(by_lower_case.values())}."


def read_bytes(file: Path) -> bytes | None:
    """None if there is no such file."""
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise mistake(file, None, f"{error.strerror}. It must be a file that you may read.") from None
    if len(data) > MAX_FILE_BYTES:
        raise mistake(file, None, f"It is over the limit of {MAX_FILE_BYTES} bytes. Move data to other files.")
    return data


def decode(file: Path, data: bytes, unmarked: str = "utf-8") -> str:
    """The text, with plain newlines and no byte-order mark."""
    encoding = _encoding_of(data) or unmarked
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise mistake(file, line, f"This is not {encoding.upper()} text. Save the file as UTF-8.") from None
    return _plain(text)


def beginning(file: Path) -> str:
    """Enough of any file to tell what kind it is. Empty if it cannot be read."""
    try:
        with file.open("rb") as stream:
            data = stream.read(BEGINNING_BYTES)
    except OSError:
        return ""
    return _plain(data.decode(_encoding_of(data) or "utf-8", "replace"))


def _plain(text: str) -> str:
    # Old DOS tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _encoding_of(data: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # These files all begin with an ASCII character, half of which is a zero byte in UTF-16.
    return {0: "utf-16-be", 1: "utf-16-le"}.get(data[:2].find(0))
