"""The web console: pages that are rendered on the server, and a little script that keeps them fresh."""

from threadline_gateway.console import (
    agents,
    assets,
    chat,
    dashboard,
    definitions,
    inbox,
    memory,
    moments,
    sessions,
    threads,
    tools,
)

ROUTES = (
    *assets.ROUTES,
    *sessions.ROUTES,
    *agents.ROUTES,
    *definitions.ROUTES,
    *tools.ROUTES,
    *memory.ROUTES,
    *dashboard.ROUTES,
    *chat.ROUTES,
    *inbox.ROUTES,
    *threads.ROUTES,
    *moments.ROUTES,
)
