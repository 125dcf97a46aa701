"""A YAML file as dicts, lists and strings, with the line of each.

Scalars stay as they were written, and the field that takes one gives it a type. YAML's own guesses would turn the
argument `1.10` into `1.1` and an agent named `no` into False. No message quotes the file, which may hold secrets.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from threadline.config.files import mistake
from threadline.errors import SetupError

MAX_DEPTH = 32
MAX_VALUES = 100_000
"""Counted after aliases are expanded."""

Place = tuple[str | int, ...]

_TAG = "tag:yaml.org,2002:"
# In an indent or after a key, where YAML takes it for a letter.
_ODD_SPACE = re.compile("^ *(?:[\\w-]+:|-)?[\u00a0\u2000-\u200b\u202f\u3000]", re.MULTILINE)
_QUOTE_IT = "Put the value in quotes."
# By a phrase in the parser's complaint.
_MENDS = {
    "'\\t'": "YAML does not allow a tab here. Use spaces.",
    "mapping values are not allowed": "There is a ':' where none can be. Line the key up with its neighbours, give "
    "each key a ': ', and put a value that holds ': ' in quotes.",
    "could not find expected ':'": "This is not `key: value`. Put ': ' after the key, or indent the line if it "
    "continues the one above.",
    "escape": "A backslash in double quotes begins an escape. Use single quotes, or write \\\\.",
    "quoted scalar": "A quote is opened here and never closed. Close it.",
    "flow mapping": "The { } here is not complete. Close it, separate its entries with commas, and put any "
    "${VARIABLE} in quotes.",
    "flow sequence": "The [ ] here is not complete. Close it, separate its items with commas, and put any "
    "${VARIABLE} in quotes.",
    "single document": "A second document begins here. Remove the '---'.",
    "alias": f"A value that begins with '*' must name an anchor above it. {_QUOTE_IT}",
    "'`'": "Nothing can begin with a backtick. Remove a Markdown fence, or put the value in quotes.",
    "cannot start any token": f"A value cannot begin with this character. {_QUOTE_IT}",
    "expected <block end>": "This does not line up with the lines above, or has text after a closing quote. "
    "Check its indentation and quotes.",
}


class Unquoted(str):
    """A scalar that was written without quotes, and so may be meant as a number or a boolean."""


class _Loader(yaml.SafeLoader):
    """Within brackets PyYAML ends a value at a `?`, as in `[a.b?seed=1]`. YAML does not, and nor does this."""

    _is_in_plain = False

    def scan_plain(self) -> Any:
        self._is_in_plain = True
        token = super().scan_plain()
        self._is_in_plain = False
        return token

    def peek(self, index: int = 0) -> str:
        # The scanner peeks only to find the end. It takes the text itself from the file.
        character: str = super().peek(index)
        return "_" if character == "?" and self._is_in_plain else character


class YamlFile:
    def __init__(self, file: Path, text: str) -> None:
        self.file = file
        self.lines: dict[Place, int] = {}
        self._values = 0
        root = self._compose(text)
        data = None if root is None else self._build(root, ())
        if isinstance(data, str) and _ODD_SPACE.match(data):
            raise self._odd_space(self._line(()))
        if not isinstance(data, dict | None):
            raise self._mistake((), "The file must hold `key: value` lines, such as `default_model: openai.gpt-4.1`.")
        self.data: dict[str, Any] = data or {}

    def _mistake(self, place: Place, text: str) -> SetupError:
        return mistake(self.file, self._line(place), text)

    def _line(self, place: Place) -> int:
        """Of the value at `place`, or of the nearest that encloses it."""
        return next((self.lines[place[:n]] for n in range(len(place), -1, -1) if place[:n] in self.lines), 1)

    def _compose(self, text: str) -> yaml.Node | None:
        # Spaces and tabs that trail a line cannot be seen, and the parser refuses the tabs.
        text = re.sub(r"(?<![ \t])[ \t]*\t[ \t]*$", "", text, flags=re.MULTILINE)
        try:
            root: yaml.Node | None = yaml.compose(text, _Loader)
        except yaml.MarkedYAMLError as error:
            if odd := _ODD_SPACE.search(text):
                raise self._odd_space(text.count("\n", 0, odd.start()) + 1) from None
            raise self._syntax_mistake(error) from None
        except yaml.reader.ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise mistake(self.file, line, "There is a control character here. Remove it.") from None
        except RecursionError:
            raise mistake(self.file, None, f"It nests deeper than the limit of {MAX_DEPTH} levels.") from None
        return root

    def _odd_space(self, line: int) -> SetupError:
        return mistake(self.file, line, "There is a no-break space here, as from a web page. Type a plain one.")

    def _syntax_mistake(self, error: yaml.MarkedYAMLError) -> SetupError:
        complaint = f"{error.context} {error.problem}"
        phrase = next((phrase for phrase in _MENDS if phrase in complaint), "")
        # The parser notices that something was left open only later, often at the end of the file.
        is_left_open = phrase in ("could not find expected ':'", "quoted scalar", "flow mapping", "flow sequence")
        mark = error.context_mark if is_left_open else error.problem_mark
        mend = _MENDS.get(phrase, "This is not valid YAML. Check its indentation, brackets and quotes.")
        return mistake(self.file, mark.line + 1 if mark else None, mend)

    def _build(self, node: yaml.Node, place: Place) -> Any:
        self.lines.setdefault(place, node.start_mark.line + 1)
        self._values += 1
        if len(place) > MAX_DEPTH or self._values > MAX_VALUES:
            raise self._mistake(place, f"The limits are {MAX_DEPTH} levels and {MAX_VALUES} values. Use fewer aliases.")
        if not node.tag.startswith(_TAG):
            raise self._mistake(
                place, f"A value that begins with '!' is a YAML tag, and none is supported. {_QUOTE_IT}"
            )
        if isinstance(node, yaml.MappingNode):
            return {key: self._build(value, (*place, key)) for key, value in self._entries(node, place).items()}
        if isinstance(node, yaml.SequenceNode):
            return [self._build(item, (*place, index)) for index, item in enumerate(node.value)]
        assert isinstance(node, yaml.ScalarNode)
        if node.tag == f"{_TAG}null":
            return None
        # The only entry of a section, with such a space after its colon, reads as one piece of text.
        if not node.style and node.start_mark.line >= self.lines[place] and _ODD_SPACE.match(node.value):
            raise self._odd_space(node.start_mark.line + 1)
        return node.value if node.style else Unquoted(node.value)

    def _entries(self, node: yaml.Node, place: Place, merges: int = 0) -> dict[str, yaml.Node]:
        """A mapping's own entries, over those that it takes from others with `<<`."""
        self._values += 1
        if not isinstance(node, yaml.MappingNode) or merges > MAX_DEPTH or self._values > MAX_VALUES:
            raise self._mistake(place, "`<<` must name other sections by their anchors, as in `<<: *defaults`.")
        own: dict[str, yaml.Node] = {}
        lines: dict[str, int] = {}
        merged: dict[str, yaml.Node] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise mistake(self.file, line, f"A key must be a name, and this is in brackets. {_QUOTE_IT}")
            if _ODD_SPACE.match(key.value):
                raise self._odd_space(line)
            if key.tag == f"{_TAG}merge":
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = self._entries(source, place, merges + 1) | merged
            elif key.value in own:
                raise mistake(self.file, line, f"This key is already on line {lines[key.value]}. Join the two.")
            else:
                own[key.value], lines[key.value] = value, line
                if not merges:
                    self.lines[(*place, key.value)] = line
        return merged | own
