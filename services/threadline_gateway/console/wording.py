"""How values read on a page. Each function here is a filter in the templates."""

import re
import time
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import quote

import msgspec
from markupsafe import Markup

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MAX_MARKDOWN = 100_000
"""Longer text is shown as it is, since rendering it would hold up every other request."""
MAX_MARKDOWN_IN_A_PAGE = 400_000
MARKDOWN_LEFT = ContextVar("markdown_left", default=MAX_MARKDOWN_IN_A_PAGE)
MAX_SHOWN = 200_000

_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")
"""These would let an argument read as another than the one that is approved."""

_TONES = {
    "good": ("completed", "online", "ok", "ready", "approved", "done"),
    "busy": ("running", "queued", "started"),
    "warn": ("waiting", "paused", "parked", "lost", "warning"),
    "bad": ("failed", "offline", "error", "denied", "critical"),
}


def markdown(text: str) -> Markup:
    """HTML in the text stays text, and an image becomes a link: loading it would tell its host what the URL holds."""
    if len(text) > min(MAX_MARKDOWN, MARKDOWN_LEFT.get()):
        return Markup('<p class="plain">{}</p>').format(text)
    MARKDOWN_LEFT.set(MARKDOWN_LEFT.get() - len(text))
    return Markup(_markdown().render(text))


@cache
def _markdown() -> "MarkdownIt":
    from markdown_it import MarkdownIt  # It is slow to import.

    class Parser(MarkdownIt):
        def validateLink(self, url: str) -> bool:
            return url.lower().startswith(("http://", "https://", "mailto:"))

    parser = Parser("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    parser.disable(["image", "reference"])  # Each use of a reference repeats its address, so a page could be any size.

    def open_link(renderer, tokens, index, options, env):  # type: ignore[no-untyped-def]
        tokens[index].attrs |= {"target": "_blank", "rel": "noopener noreferrer nofollow"}
        return renderer.renderToken(tokens, index, options, env)

    def open_cell(renderer, tokens, index, options, env):  # type: ignore[no-untyped-def]
        # The security policy forbids the `style` attribute in which the parser gives a column's alignment.
        if style := tokens[index].attrs.pop("style", None):
            tokens[index].attrs["class"] = style.removeprefix("text-align:")
        return renderer.renderToken(tokens, index, options, env)

    parser.add_render_rule("link_open", open_link)
    parser.add_render_rule("th_open", open_cell)
    parser.add_render_rule("td_open", open_cell)
    return parser


def pretty(value: object, limit: int | None = MAX_SHOWN) -> str:
    """Text as it is, and anything else as indented JSON."""
    text = value if isinstance(value, str) else msgspec.json.format(msgspec.json.encode(value), indent=2).decode()
    text = _REORDERING.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    if limit is None or len(text) <= limit:
        return text
    return f"{text[:limit]}\n… and {len(text) - limit:,} more characters"


def segment(name: str) -> str:
    """An id as one segment of a path."""
    return quote(name, safe="")


def ago(when: float | datetime | None) -> Markup:
    """A `time` element. The page's script gives it a title in the reader's own time zone."""
    if when is None:
        return Markup("")
    moment = when if isinstance(when, datetime) else datetime.fromtimestamp(when, UTC)
    passed = time.time() - moment.timestamp()
    size, unit = next(each for each in ((86400, "d"), (3600, "h"), (60, "min"), (0, "")) if abs(passed) >= each[0])
    if not size:
        words = "just now" if passed > -1 else "within a minute"
    else:
        words = f"{passed // size:.0f} {unit} ago" if passed > 0 else f"in {-passed // size:.0f} {unit}"
    return Markup('<time datetime="{}">{}</time>').format(moment.isoformat(timespec="seconds"), words)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "\N{EN DASH}"
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    size, unit = next(each for each in ((86400, "d"), (3600, "h"), (60, "min"), (1, "s")) if seconds >= each[0])
    return f"{seconds / size:.1f} {unit}"


def count(number: float | None) -> str:
    return "\N{EN DASH}" if number is None else f"{number:,.0f}"


def money(dollars: float | None) -> str:
    if dollars is None:
        return "\N{EN DASH}"
    return f"${dollars:,.2f}" if dollars >= 1 or dollars == 0 else f"${dollars:.4f}"


def tone(status: str) -> str:
    """The colour of a status's badge."""
    return next((name for name, statuses in _TONES.items() if status in statuses), "")


FILTERS = (markdown, pretty, segment, ago, duration, count, money, tone)
