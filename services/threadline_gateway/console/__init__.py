"""The web console: pages that are rendered on the server, and a little script that keeps them fresh."""

from threadline_gateway.console import assets, sessions

ROUTES = (
    *assets.ROUTES,
    *sessions.ROUTES,
)
