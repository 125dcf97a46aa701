"""The web console: pages that are rendered on the server, and a little script that keeps them fresh."""

from threadline_gateway.console import agents, assets, dashboard, definitions, memory, sessions, tools

ROUTES = (
    *assets.ROUTES,
    *sessions.ROUTES,
    *agents.ROUTES,
    *definitions.ROUTES,
    *tools.ROUTES,
    *memory.ROUTES,
    *dashboard.ROUTES,
)
