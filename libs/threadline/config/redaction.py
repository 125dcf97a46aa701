"""A last defence for text that Threadline did not write, such as an exception's message."""

import re
from collections.abc import Mapping

HIDDEN = "[hidden]"
MIN_SECRET_CHARACTERS = 8
"""Hiding a shorter value, such as `none`, would garble ordinary words."""

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL", re.IGNORECASE)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]{1,512}@")


def secrets_in(variables: Mapping[str, str]) -> set[str]:
    return {
        value for name, value in variables.items() if _SECRET_NAME.search(name) and len(value) >= MIN_SECRET_CHARACTERS
    }


def redact(text: str, secrets: set[str]) -> str:
    """Hides `secrets`, and the user and password of any URL."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return _URL_CREDENTIALS.sub(f"{HIDDEN}@", text)
