"""Users' patterns. Regular expressions are RE2's, which take linear time where Python's can take for ever."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from threadline.errors import SetupError


class Pattern:
    """It is looked for anywhere in a text, unless it has `^` and `$`."""

    def __init__(self, pattern: object) -> None:
        import re2

        if not isinstance(pattern, str) or not pattern:
            raise SetupError("A pattern must be text. Put it in quotes.")
        options = re2.Options()
        options.log_errors, options.never_capture = False, True
        try:
            self._compiled = re2.compile(pattern, options)
        except (re2.error, UnicodeError) as error:
            flaw = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            raise SetupError(
                f"This is not a pattern ({flaw[:100]}). Use RE2's syntax, with no look-around or back-references."
            ) from None

    def is_in(self, text: str) -> bool:
        return self._compiled.search(text) is not None

    def replaced(self, text: str, replacement: str) -> str:
        return str(self._compiled.sub(lambda _: replacement, text))


class ToolNames:
    """One name or several, in which `*` matches any text."""

    def __init__(self, what: str, names: str | Sequence[str]) -> None:
        self._names = [names] if isinstance(names, str) else names
        is_list = isinstance(self._names, list | tuple)
        if not (is_list and self._names and all(isinstance(each, str) and each for each in self._names)):
            raise SetupError(f"{what} takes the name of a tool, or a list of names. `*` matches any text.")

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __contains__(self, tool: str) -> bool:
        return any(fnmatchcase(tool, each) for each in self._names)

    def __str__(self) -> str:
        return ", ".join(self._names)
