"""Keeps credentials out of text that Threadline did not write, such as an exception's message or a server's error."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from urllib.parse import quote, unquote

HIDDEN = "[hidden]"
MIN_SECRET_CHARACTERS = 8
"""For a variable, which only its name marks as secret. Hiding a value such as `true` would garble every log."""

MIN_HIDDEN_CHARACTERS = 4
"""A shorter value, such as the 1 of DEBUG=1, would match all over a message. So it is hidden only as a whole word."""

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL", re.IGNORECASE)
_COLLECTOR_HEADERS = [f"OTEL_EXPORTER_OTLP_{signal}HEADERS" for signal in ("", "TRACES_", "LOGS_")]
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]{1,512}@")
# Providers quote the two ends of a key, with stars between them.
_STARRED_KEY = re.compile(r"[\w-]{2,16}\*{4,256}[\w-]{2,16}")


def secrets_in(variables: Mapping[str, str]) -> set[str]:
    found = {value for name, value in variables.items() if _SECRET_NAME.search(name)}
    for name in _COLLECTOR_HEADERS:
        values = (unquote(header.partition("=")[2]) for header in variables.get(name, "").split(","))
        found.update(word for value in values for word in value.split())
    return {value for value in found if len(value) >= MIN_SECRET_CHARACTERS}


def redact(text: str, secrets: Iterable[str]) -> str:
    """Hides `secrets`, also as a URL or JSON would spell them, and the user and password of any URL."""
    if pattern := _pattern_of(frozenset(secrets)):
        text = pattern.sub(HIDDEN, text)
    if "****" in text:
        text = _STARRED_KEY.sub(HIDDEN, text)
    return _URL_CREDENTIALS.sub(f"{HIDDEN}@", text)


@lru_cache(maxsize=256)
def _pattern_of(secrets: frozenset[str]) -> re.Pattern[str] | None:
    forms = {
        form
        for secret in filter(None, secrets)
        for form in (secret, quote(secret, "", errors="replace"), json.dumps(secret)[1:-1], secret.replace("/", "\\/"))
    }
    patterns = [
        re.escape(form) if len(form) >= MIN_HIDDEN_CHARACTERS else rf"(?<![A-Za-z0-9]){re.escape(form)}(?![A-Za-z0-9])"
        for form in sorted(forms, key=len, reverse=True)
    ]
    return re.compile("|".join(patterns)) if patterns else None
