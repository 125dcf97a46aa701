"""The console's stylesheets, scripts and icon."""

import hashlib
from functools import cache
from pathlib import Path

from litestar import get
from litestar.response.base import ASGIResponse

from threadline.errors import NotFoundError
from threadline_gateway.context import Request
from threadline_gateway.roles import OPEN

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@cache
def _files() -> dict[str, tuple[bytes, str]]:
    """Each file's content and digest. A name from a request is only ever a key here, and never a path."""
    paths = [path for path in (Path(__file__).parent / "static").iterdir() if path.suffix in _MEDIA_TYPES]
    contents = {path.name: path.read_bytes() for path in paths}
    return {name: (content, f'"{hashlib.sha256(content).hexdigest()[:16]}"') for name, content in contents.items()}


@get("/console/static/{name:str}", opt=OPEN)
async def get_asset(request: Request) -> ASGIResponse:
    name = request.path_params["name"]
    if name not in _files():
        raise NotFoundError("The console has no such file.")
    content, digest = _files()[name]
    # The browser asks each time whether its copy is current, so an upgrade never meets an old script.
    headers = {"etag": digest, "cache-control": "no-cache", "x-content-type-options": "nosniff"}
    if request.headers.get("if-none-match") == digest:
        return ASGIResponse(status_code=304, headers=headers)
    return ASGIResponse(body=content, media_type=_MEDIA_TYPES[Path(name).suffix], headers=headers)


ROUTES = (get_asset,)
