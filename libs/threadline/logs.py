"""A service's log: one line for each entry on standard error, with any traceback indented below it."""

import logging
import os
import re
import sys

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from threadline.config.redaction import redact, secrets_in

MAX_VALUE_CHARACTERS = 4000

# Control characters, line separators, the marks that reorder text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape(text: str, keep: str = "") -> str:
    """Spells out each character that a terminal would obey rather than show, but for those in `keep`."""
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


class _Renderer:
    def __init__(self) -> None:
        self._secrets = secrets_in(os.environ)

    def __call__(self, logger: WrappedLogger, method: str, entry: EventDict) -> str:
        trace = redact(entry.pop("exception", ""), self._secrets)
        words = [entry.pop("timestamp"), f"{entry.pop('level'):<7}", self._text(entry.pop("event", ""))]
        for key, value in entry.items():
            text = self._text(value)
            words.append(f"{key}={text!r}" if isinstance(value, str) and " " in text else f"{key}={text}")
        # The indent keeps a line of an exception's message from passing for an entry.
        return "\n    ".join(map(escape, [" ".join(words), *trace.splitlines()]))

    def _text(self, value: object) -> str:
        text = redact(str(value), self._secrets)
        return text if len(text) <= MAX_VALUE_CHARACTERS else f"{text[:MAX_VALUE_CHARACTERS]}..."


def configure_logging(level: str = "info") -> None:
    """Sets up structlog, and gives what libraries log through `logging` the same form."""
    number = logging.getLevelNamesMapping()[level.upper()]
    describe: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%Y-%m-%dT%H:%M:%SZ"),
        structlog.processors.format_exc_info,  # The standard library's traceback, which has no locals.
    ]
    render = _Renderer()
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
