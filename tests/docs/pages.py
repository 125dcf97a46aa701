"""The manual's pages, and their fenced blocks, links and headings."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PATTERNS = ("README.md", "docs/**/*.md", "examples/*/README.md")
PAGES = sorted(str(path.relative_to(ROOT)) for pattern in PATTERNS for path in ROOT.glob(pattern))


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text())


def blocks(page):
    """An indented block has no language, so no runner claims it."""
    found = (each for each in _tokens(page) if each.type in ("fence", "code_block"))
    return [Block(page, each.map[0] + 1, each.info.strip(), each.content) for each in found]


def links(page):
    for token in _tokens(page):
        for part in (token, *(token.children or ())):
            if part.type in ("link_open", "image"):
                yield part.attrs.get("href") or part.attrs["src"]
            elif part.type in ("html_block", "html_inline"):
                yield from re.findall(r'(?:src|href)="([^"]+)"', part.content)


def code_spans(page):
    return [part.content for token in _tokens(page) for part in token.children or () if part.type == "code_inline"]


def anchors(page):
    """As GitHub makes them."""
    tokens, seen = _tokens(page), Counter()
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            words = "".join(part.content for part in heading.children)
            slug = re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1
