"""Server-sent events, from bytes that may be split anywhere."""

from codecs import BOM_UTF8

_FIRST_DATA = BOM_UTF8 + b"data"


class EventStream:
    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._after_cr = False
        self._name = b""
        self._data: list[bytes] = []

    def feed(self, data: bytes) -> list[tuple[bytes, bytes]]:
        """The name and data of each event that `data` completes."""
        if self._after_cr:
            data = data.removeprefix(b"\n")
        self._after_cr = data.endswith(b"\r")
        lines = data.splitlines()
        rest = lines.pop() if data and not data.endswith((b"\n", b"\r")) else None
        if lines and self._unfinished:
            lines[0] = b"".join([*self._unfinished, lines[0]])
            self._unfinished.clear()
        if rest:
            self._unfinished.append(rest)

        events = []
        for line in lines:
            if line:
                field, _, value = line.partition(b":")
                if field in (b"data", _FIRST_DATA):
                    self._data.append(value.removeprefix(b" "))
                elif field == b"event":
                    self._name = value.strip()
            else:
                if self._data:
                    events.append((self._name, b"\n".join(self._data)))
                    self._data.clear()
                self._name = b""
        return events

    def end(self) -> list[tuple[bytes, bytes]]:
        """The last event, if the server left out the blank line after it. It may be cut short."""
        return self.feed(b"\n\n")
