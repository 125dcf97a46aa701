"""Keeps credentials out of text that came from a provider or a library."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

HIDDEN = "[hidden]"

_DISTINCTIVE = 8
"""A shorter secret, such as the placeholder `x`, is hidden only where it stands as a word."""


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {
            form
            for secret in filter(None, secrets)
            for form in (secret, quote(secret, safe=""), json.dumps(secret)[1:-1], secret.replace("/", "\\/"))
        }
        patterns = [
            re.escape(form) if len(form) >= _DISTINCTIVE else rf"(?<![A-Za-z0-9]){re.escape(form)}(?![A-Za-z0-9])"
            for form in sorted(forms, key=len, reverse=True)
        ]
        # Providers also quote the two ends of a key, with stars between them.
        self._pattern = re.compile("|".join([*patterns, r"[\w-]{2,16}\*{4,256}[\w-]{2,16}"]))

    def __call__(self, text: str) -> str:
        return self._pattern.sub(HIDDEN, text)
