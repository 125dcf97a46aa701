"""The YAML between two lines of `---` with which an agent card or a skill begins."""

import re
from typing import NamedTuple

_OPENING = re.compile(r"\s*---[ \t]*$", re.MULTILINE)
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$\n?", re.MULTILINE)


class FrontMatter(NamedTuple):
    header: str
    """After an empty line for each one above it, so that its own lines keep their numbers."""
    line: int
    """Where it opens."""
    body: str | None
    """None if the header never ends."""

    @property
    def body_line(self) -> int:
        return self.header.count("\n") + 2


def split_front_matter(text: str) -> FrontMatter | None:
    """None if `text` does not begin with any."""
    if (opening := _OPENING.match(text)) is None:
        return None
    above = text.count("\n", 0, opening.end())
    closing = _CLOSING.search(text, opening.end())
    header = "\n" * above + text[opening.end() : closing.start() if closing else None]
    return FrontMatter(header, above + 1, text[closing.end() :] if closing else None)
