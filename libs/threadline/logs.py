"""A process's log. Each entry is cleaned once, written to standard error, and handed to any other sinks."""

import logging
import os
import re
import sys
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Literal

import msgspec
import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from threadline.config.redaction import redact, secrets_in

MAX_VALUE_CHARACTERS = 4000
MAX_TRACEBACK_CHARACTERS = 32_000
MAX_FIELDS = 32

# Control characters, line separators, the marks that reorder text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBERS = (bool, int, float)
_SUBJECTS = ("tenant", "thread", "run")

ABOUT: ContextVar[tuple[str | None, str | None, str | None]] = ContextVar("about", default=(None, None, None))
"""The tenant, thread and run that this task works for. Its entries get them, unless they name their own."""

Format = Literal["text", "json"]


class LogEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    """Its text has no secrets and nothing that a terminal would obey."""

    at: float
    """Seconds since the Unix epoch."""
    level: str
    message: str
    service: str = ""
    pid: int = 0
    tenant: str | None = None
    thread: str | None = None
    run: str | None = None
    fields: dict[str, str | int | float | bool | None] = {}
    traceback: str = ""


Sink = Callable[[LogEntry], None]
"""Called on the thread that logs, so it must not wait."""


def escape(text: str, keep: str = "") -> str:
    """Spells out each character that a terminal would obey rather than show, but for those in `keep`."""
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def as_text(entry: LogEntry) -> str:
    words = [time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(entry.at)), f"{entry.level:<7}", entry.message]
    for key, value in {**entry.fields, **subjects_of(entry)}.items():
        words.append(f"{key}={value!r}" if isinstance(value, str) and " " in value else f"{key}={value}")
    # The indent keeps a line of an exception's message from passing for an entry.
    return "\n    ".join([" ".join(words), *entry.traceback.splitlines()])


def as_json(entry: LogEntry) -> str:
    own = {
        "time": f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(entry.at))}.{int(entry.at % 1 * 1000):03}Z",
        "level": entry.level,
        "message": entry.message,
        "service": entry.service,
        "pid": entry.pid,
        **subjects_of(entry),
    }
    more = {key: value for key, value in entry.fields.items() if key not in own}
    return msgspec.json.encode(own | more | ({"traceback": entry.traceback} if entry.traceback else {})).decode()


def subjects_of(entry: LogEntry) -> dict[str, str]:
    """Its tenant, thread and run, as far as it has them."""
    return {key: value for key in _SUBJECTS if (value := getattr(entry, key)) is not None}


class _Renderer:
    def __init__(self, service: str, form: Format, sinks: Sequence[Sink], trace: Callable[[], str | None]) -> None:
        self._secrets = secrets_in(os.environ)
        self._service = service
        self._write = as_json if form == "json" else as_text
        self._sinks = sinks
        self._trace = trace

    def __call__(self, logger: WrappedLogger, method: str, given: EventDict) -> str:
        trace = redact(given.pop("exception", ""), self._secrets)[-MAX_TRACEBACK_CHARACTERS:]
        ids = map(given.pop, _SUBJECTS, ABOUT.get())
        tenant, thread, run = (None if id is None else self._text(id) for id in ids)
        if traceparent := self._trace():
            given["trace_id"], given["span_id"] = traceparent.split("-")[1:3]
        entry = LogEntry(
            time.time(),
            given.pop("level"),
            self._text(given.pop("event", "")),
            self._service,
            os.getpid(),
            tenant,
            thread,
            run,
            {self._text(key): self._value(given[key]) for key in list(given)[:MAX_FIELDS]},
            "\n".join(map(escape, trace.splitlines())),
        )
        for sink in self._sinks:
            sink(entry)
        return self._write(entry)

    def _value(self, value: object) -> str | int | float | bool | None:
        if value is None or (isinstance(value, int | float) and type(value) in _NUMBERS and abs(value) < 2**63):
            return value
        return self._text(value)

    def _text(self, value: object) -> str:
        text = redact(str(value), self._secrets)
        return escape(text if len(text) <= MAX_VALUE_CHARACTERS else f"{text[:MAX_VALUE_CHARACTERS]}...")


def configure_logging(
    level: str = "info",
    *,
    service: str = "",
    form: Format = "text",
    sinks: Sequence[Sink] = (),
    trace: Callable[[], str | None] = lambda: None,
) -> None:
    """Sets up structlog, and gives what libraries log through `logging` the same form. `trace` gives a traceparent."""
    number = logging.getLevelNamesMapping()[level.upper()]
    describe: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.format_exc_info,  # The standard library's traceback, which has no locals.
    ]
    render = _Renderer(service, form, sinks, trace)
    structlog.configure(
        processors=[*describe, render],
        wrapper_class=structlog.make_filtering_bound_logger(number),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[*describe, structlog.stdlib.add_logger_name],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, render],
        )
    )
    # Below warnings, HTTP libraries log addresses and headers, which may hold keys.
    logging.basicConfig(handlers=[handler], level=max(number, logging.WARNING), force=True)
    logging.captureWarnings(True)
