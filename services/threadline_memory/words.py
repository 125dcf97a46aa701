"""Text as the words that are searched.

Postgres stems them and drops the commonest. Splitting and folding are done here, since what Postgres does with
anything but ASCII depends on its locale, and it cannot split a script that has no spaces.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

MAX_WORD_CHARACTERS = 64

# Thai, Lao, Myanmar, Khmer, kana, Han, and Hangul, whose endings join their words.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]+"
)
_HAN = re.compile("[\u3400-\u9fff\U00020000-\U0003ffff]")
# The accents of Latin, Greek and Cyrillic, and the vowel points of Hebrew and Arabic. People leave them out.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f]")
_OTHER_THAN_PLAIN = re.compile("[^a-z0-9 ]")


def text_of(key: str, value: Any) -> str:
    """A memory as prose: its key, then every name, string and number in its value."""
    return f"{key}: {' '.join(_leaves(value))}"


def searchable(text: str) -> str:
    """Its words in lower case, with a space between them."""
    folded = unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold()))
    spaced = _OTHER_THAN_PLAIN.sub(lambda found: _in_word(found[0]), folded)
    return " ".join(word[:MAX_WORD_CHARACTERS] for word in _UNSPACED.sub(_in_pairs, spaced).split())


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield name
            yield from _leaves(item)
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)


@lru_cache(maxsize=16384)
def _in_word(character: str) -> str:
    return character if unicodedata.category(character)[0] in "LMN" else " "


def _in_pairs(run: re.Match[str]) -> str:
    """Every two neighbours, and each Han character alone, since one is often a word."""
    text = run[0]
    pairs = [text[start : start + 2] for start in range(max(1, len(text) - 1))]
    return f" {' '.join([*pairs, *_HAN.findall(text)])} "
