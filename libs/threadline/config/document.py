"""Settings from one file or several, as dicts, lists and strings that know where they were written."""

from pathlib import Path
from typing import Any

from threadline.config.files import decode, mistake, read_bytes
from threadline.config.yaml_file import Place, YamlFile
from threadline.errors import SetupError

__all__ = ["Document", "Origin", "Place"]

Origin = tuple[Path, int | None]
"""A file, and a line in it."""


class Document:
    def __init__(self, file: Path, text: str | None = None) -> None:
        """`text` stands for the file's own."""
        parsed = YamlFile(file, decode(file, read_bytes(file) or b"") if text is None else text)
        self.file = file
        self.data = parsed.data
        self._origins = {place: (file, line) for place, line in parsed.lines.items()}
        self._warnings: dict[str, list[Origin]] = {}

    def origin(self, place: Place) -> tuple[Path, int]:
        """Of the value at `place`, or of the nearest that encloses it."""
        enclosing = (place[:n] for n in range(len(place), 0, -1))
        return next((self._origins[each] for each in enclosing if each in self._origins), (self.file, 1))

    def mistake(self, place: Place, text: str) -> SetupError:
        return mistake(*self.origin(place), text)

    @property
    def warnings(self) -> list[str]:
        """One for each thing that was said, however many places it was said of."""
        return [
            str(mistake(*first, f"{text} The same goes for {len(others)} more." if others else text))
            for text, (first, *others) in self._warnings.items()
        ]

    def warn(self, origin: Origin, text: str) -> None:
        self._warnings.setdefault(text, []).append(origin)

    def ignore(self, place: Place, mend: str = "") -> None:
        """Drops a key, with a warning unless it was empty."""
        if self.pop(place) is not None:
            self.warn(self.origin(place), f"{place[-1]!r} is not supported, so it is ignored.{mend}")

    def get(self, place: Place) -> Any:
        value: Any = self.data
        for key in place:
            if isinstance(value, list) and isinstance(key, int):
                value = value[key]
            else:
                value = value.get(key) if isinstance(value, dict) else None
        return value

    def keys(self, place: Place) -> list[str]:
        return list(section) if isinstance(section := self.get(place), dict) else []

    def has(self, place: Place) -> bool:
        return place[-1] in self.keys(place[:-1])

    def pop(self, place: Place) -> Any:
        return self.get(place[:-1]).pop(place[-1]) if self.has(place) else None

    def put(self, place: Place, value: Any, origin: tuple[Path, int] | None = None) -> bool:
        """Never replaces what was written, even a mistake: that is for validation to report. True if it was put."""
        section = self.data
        for key in map(str, place[:-1]):
            if section.get(key) is None:
                section[key] = {}
            if not isinstance(section := section[key], dict):
                return False
        if section.get(str(place[-1])) is not None:
            return False
        section[str(place[-1])] = value
        if origin:
            self._origins[place] = origin
        return True

    def move(self, source: Place, target: Place) -> None:
        if self.has(source) and self.put(target, self.pop(source)):
            moved = {place: origin for place, origin in self._origins.items() if place[: len(source)] == source}
            self._origins |= {(*target, *place[len(source) :]): origin for place, origin in moved.items()}

    def merge(self, other: "Document", at: Place = ()) -> None:
        """Sections are joined key by key. Any other value of `other`'s wins, unless it is empty."""
        if at:
            self.put(at, {}, (other.file, 1))
        self._merge(self.get(at), other, at, ())

    def _merge(self, section: dict[str, Any], other: "Document", at: Place, within: Place) -> None:
        for key, value in other.get(within).items():
            place = (*within, key)
            if isinstance(value, dict) and isinstance(section.get(key), dict):
                self._merge(section[key], other, at, place)
            elif value is not None or key not in section:
                section[key] = value
                self._adopt(other, at, place)

    def _adopt(self, other: "Document", at: Place, place: Place) -> None:
        self._origins[(*at, *place)] = other.origin(place)
        value = other.get(place)
        for key in range(len(value)) if isinstance(value, list) else other.keys(place):
            self._adopt(other, at, (*place, key))
