"""The way in: signing in and out, and errors as pages."""

import re
from urllib.parse import urlencode

from litestar import Response, get, post
from litestar.datastructures import Cookie
from litestar.exceptions import HTTPException, NotAuthorizedException, PermissionDeniedException
from litestar.response.base import ASGIResponse
from msgspec.structs import replace

from threadline_gateway.access import COOKIE, is_own_page
from threadline_gateway.console.forms import read_form
from threadline_gateway.console.pages import HEADERS, page, redirect, render, sections_for
from threadline_gateway.context import Request, context_of
from threadline_gateway.incoming import query
from threadline_gateway.replies import headers_for, problem_of, problem_reply
from threadline_gateway.roles import OPEN, needs

MAX_SECRET = 4000
"""Browsers drop a cookie of over 4,096 bytes without a word."""

_OWN_PATH = re.compile(r"/console(/[!-~]*)?")
_FITS_A_COOKIE = re.compile(rf"[!-~][ -~]{{0,{MAX_SECRET - 1}}}")


def wants_page(request: Request) -> bool:
    path = request.scope["path"]
    is_browser_at_root = path == "/" and "text/html" in request.headers.get("accept", "")
    return str(request.scope["type"]) == "http" and (is_browser_at_root or f"{path}/".startswith("/console/"))


def error_reply(request: Request, error: Exception) -> Response[bytes]:
    """A page for the console, and problem+json for everything else."""
    if not wants_page(request):
        return problem_reply(request, error)
    problem = problem_of(error)
    if problem.status == 401:
        here = f"{request.scope['path']}?{request.scope['query_string'].decode('latin-1')}".removesuffix("?")
        back = f"?{urlencode({'next': here})}" if request.method == "GET" and _OWN_PATH.fullmatch(here) else ""
        return Response(b"", status_code=303, headers={**HEADERS, "location": f"/console/sign-in{back}"})
    if isinstance(error, HTTPException) and problem.status in (404, 405):
        problem = replace(problem, detail="The console has no such page.")
    body = render(request, "error.html", problem=problem).encode()
    headers = {**HEADERS, **headers_for(error, problem.status)}
    return Response(body, status_code=problem.status, media_type="text/html", headers=headers)


@get("/console", opt=needs("run", "approve", "read"))
async def get_home(request: Request) -> ASGIResponse:
    return redirect(f"/console/{sections_for(context_of(request).caller)[0].name}")


@get("/console/sign-in", opt=OPEN)
async def get_sign_in(request: Request) -> ASGIResponse:
    if not context_of(request).access.has_keys:
        return redirect("/console")
    return page(request, "sign_in.html", next=query(request, "next") or "", problem=None)


@post("/console/sign-in", opt=OPEN)
async def sign_in(request: Request) -> ASGIResponse:
    _refuse_other_sites(request)
    form = await read_form(request)
    secret, next = form.text("secret").strip(), form.text("next")
    if problem := await _objection(request, secret):
        return page(request, "sign_in.html", status_code=401, next=next, problem=problem)
    return redirect(next if _OWN_PATH.fullmatch(next) else "/console", _cookie(request, secret))


@post("/console/sign-out", opt=OPEN)
async def sign_out(request: Request) -> ASGIResponse:
    _refuse_other_sites(request)
    return redirect("/console/sign-in", _cookie(request, ""))


async def _objection(request: Request, secret: str) -> str | None:
    if not _FITS_A_COOKIE.fullmatch(secret):
        return f"The console takes a key or a token of up to {MAX_SECRET:,} ASCII characters."
    try:
        caller = await context_of(request).access.identify(secret)
    except NotAuthorizedException:
        return "That key or token is unknown, expired or revoked."
    return None if caller.roles else "That token has no roles. Ask an operator for one."


def _refuse_other_sites(request: Request) -> None:
    """Else another site's page could sign a person in with its own key, and read what they then type."""
    if not is_own_page(request.headers, is_safe=False):
        raise PermissionDeniedException("Sign in and out on the console's own pages.")


def _cookie(request: Request, secret: str) -> dict[str, str]:
    # Behind a proxy that ends TLS, only the page's origin tells that the browser is on HTTPS.
    is_secure = request.headers.get("origin", "").startswith("https:")
    cookie = Cookie(
        COOKIE, value=secret, httponly=True, samesite="strict", secure=is_secure, max_age=None if secret else 0
    )
    return {"set-cookie": cookie.to_header(header="").strip()}


ROUTES = (get_home, get_sign_in, sign_in, sign_out)
