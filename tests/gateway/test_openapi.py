from pathlib import Path

import jsonschema

from tests.gateway.talking import start
from threadline_gateway.app import ROUTES
from threadline_gateway.openapi import document


async def test_the_document_the_index_and_the_manual_name_exactly_the_routes(http):
    served = {
        (method, path.replace(":str", "")) for route in ROUTES for method in route.http_methods for path in route.paths
    }
    manual = (Path(__file__).parents[2] / "docs" / "http.md").read_text()

    assert {(method.upper(), path) for path, item in document()["paths"].items() for method in item} == served
    assert {(route["method"], route["path"]) for route in (await http.get("/")).json()["routes"]} == served
    assert [(method, path) for method, path in served if f"`{method} {path}`" not in manual] == []


async def test_real_replies_fit_the_document(refunds, open_gateway, start_projector, start_memory, database_url):
    await start_projector()
    await start_memory()
    http = await open_gateway(database_url=database_url)
    await http.put("/v1/memory/user/ann/entries/diet", json={"value": "Vegan."})
    await start(http, thread="t", id="done")
    await start(http, [17], thread="t", id="waits")
    await http.put("/v1/schedules/s", json={"agent": "support", "cron": "@yearly", "input": "Hi"})
    await http.put("/v1/topics/t/subscribers/support")
    described = document()
    ids = {"thread": "t", "kind": "user", "owner": "ann", "key": "diet", "agent": "support", "schedule": "s"}
    ids["checkpoint"] = (await http.put("/v1/threads/t/checkpoints/c")).json()["name"]

    for template, run in [*((path, "waits") for path in described["paths"]), ("/v1/threads/{thread}/runs/{run}", "x")]:
        if (operation := described["paths"][template].get("get")) and not template.endswith(("/metrics", "/export")):
            reply = await http.get(template.format(run=run, **ids))
            response = operation["responses"].get(str(reply.status_code), operation["responses"]["default"])
            schema = response["content"][reply.headers["content-type"]]["schema"]
            jsonschema.validate(reply.json(), schema | {"components": described["components"]})
