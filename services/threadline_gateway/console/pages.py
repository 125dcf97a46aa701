"""A template as a reply, with the headers that keep what it shows from ever running."""

from contextvars import copy_context
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from litestar.response.base import ASGIResponse

from threadline.store.keys import Role
from threadline_gateway.access import COOKIE
from threadline_gateway.answering import roles_for
from threadline_gateway.console.questions import fields_for
from threadline_gateway.console.wording import FILTERS
from threadline_gateway.context import Request, context_of
from threadline_gateway.roles import Caller

if TYPE_CHECKING:
    from jinja2 import Environment

HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    # With `no-referrer`, browsers would send a form's Origin as null, and the gateway would refuse it.
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-store",
}


class Section(NamedTuple):
    name: str
    key: str
    """Pressed after `g`, it goes there."""
    roles: tuple[Role, ...]


SECTIONS = (
    Section("chat", "c", ("run",)),
    Section("inbox", "i", ("approve", "read")),
    Section("threads", "t", ("read",)),
    Section("agents", "a", ("read",)),
    Section("tools", "o", ("read",)),
    Section("memory", "m", ("read",)),
    Section("dashboard", "d", ("read",)),
)


def sections_for(caller: Caller) -> list[Section]:
    return [section for section in SECTIONS if caller.may(*section.roles)]


def page(request: Request, template: str, /, *, status_code: int = 200, **values: Any) -> ASGIResponse:
    body = render(request, template, **values)
    return ASGIResponse(body=body.encode(), status_code=status_code, media_type="text/html", headers=HEADERS)


def render(request: Request, template: str, /, **values: Any) -> str:
    """Besides `values`, a template has `request`, and the caller as `me`, since `caller` means something in Jinja."""
    caller = context_of(request).caller
    shared = {
        "request": request,
        "me": caller,
        "is_signed_in": COOKIE in request.cookies,
        "sections": sections_for(caller),
        "section": request.scope["path"].removeprefix("/console/").partition("/")[0],
    }
    # In a context of its own, so that each page has its own allowance of Markdown.
    return copy_context().run(templates().get_template(template).render, shared | values)


def redirect(path: str, headers: dict[str, str] | None = None) -> ASGIResponse:
    return ASGIResponse(status_code=303, headers={"location": path, **HEADERS, **(headers or {})})


def done() -> ASGIResponse:
    """For a form that is sent in place. The page stays, and refreshes itself."""
    return ASGIResponse(status_code=204, headers=HEADERS)


@cache
def templates() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined  # A gateway that shows no page never needs it.

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {each.__name__: each for each in FILTERS}
    environment.globals |= {"fields_for": fields_for, "roles_for": roles_for}
    return environment
