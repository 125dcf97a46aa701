"""One walk over every route that the gateway has: nothing crosses tenants, and no route forgets its roles."""

import asyncio
import json
import re
from contextlib import suppress
from typing import NamedTuple

import pytest
from websockets.asyncio.client import connect

from tests.support.waiting import until
from threadline import Schedule
from threadline.store.keys import ROLES
from threadline_gateway import app, service
from threadline_gateway.protocols.a2a.tasks import task_id

SECRET = "zanzibar"
OPEN = {"/healthz", "/readyz", "/console/sign-in", "/console/sign-out", "/console/static/{name}"}
QUERY = {"kind": "user", "owner": "ann", "agent": "support"}
SEARCH = {"text": "holiday"}
USER = {"role": "user", "content": "Hi"}


class Route(NamedTuple):
    method: str
    path: str
    roles: tuple


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def bodies(waiting):
    """What each route that takes a body is sent. All of it aims at the other tenant's thread, memories and agent."""
    task, run = {"id": task_id("t", "r")}, {"thread": "t", "run": "r"}
    message = {"messageId": "m", "role": "ROLE_USER", "contextId": "t", "parts": [{"text": "Hi"}]}
    a2a = [rpc("ListTasks"), *(rpc(each, **task) for each in ("GetTask", "SubscribeToTask", "CancelTask"))]
    a2a += [rpc("GetTask", id=task_id("t", "done")), rpc("SendMessage", message=message)]
    mcp = [rpc("tools/list"), rpc("tools/call", name="support", arguments={"input": "Hi", "thread": "t"})]
    mcp += [rpc("tools/call", name=name, arguments=run) for name in ("threadline_continue", "threadline_cancel")]
    ag_ui = {"threadId": "t", "runId": "x", "messages": [{"id": "m", **USER}], "tools": [], "context": []}
    resume = [{"interruptId": waiting, "status": "resolved", "payload": {"approved": True}}]
    return {
        "/v1/runs": [{"agent": agent, "input": "Hi", "thread": "t", "wait": 30} for agent in ("private", "support")],
        "/v1/delayed-runs": [{"agent": "support", "input": "Hi", "delay": 3600}],
        "/v1/threads/{thread}/answers/{waiting}": [{"approve": True}],
        "/v1/memory/{kind}/{owner}/entries/{key}": [{"value": "Overwritten."}],
        "/v1/memory/{kind}/{owner}/search": [SEARCH],
        "/v1/memory/{kind}/{owner}/conversations/search": [SEARCH],
        "/v1/topics/{topic}/messages": [{"message": "Hi", "wait": 30}],
        "/v1/capabilities/{capability}/messages": [{"message": "Hi", "wait": 30}],
        "/v1/schedules/{schedule}": [{"agent": "support", "cron": "@yearly", "input": "Hi"}],
        "/v1/agents/{agent}": [{"definition": {"model": "passthrough"}}],
        "/v1/agents/{agent}/ag-ui": [ag_ui | {"runId": "y", "resume": resume}, ag_ui],
        "/v1/agents/{agent}/ai-sdk": [
            {"id": "t", "messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}]}
        ],
        "/v1/chat/completions": [{"model": agent, "messages": [USER]} for agent in ("private", "support")],
        "/mcp": mcp,
        "/a2a": a2a,
        "/a2a/{agent}": a2a,
    }


FORM = QUERY | {"key": "diet", "value": "Overwritten.", "message": "Hi", "run": "r", "choice": "approve", "at": "3"}
FORM |= {"name": "private", "definition": "model: passthrough", "revision": "1"}


@pytest.fixture
async def walk(system, refunds, open_gateway, start_projector, start_memory, database_url, monkeypatch):
    """The tenant `default` has something of everything, since that is where a careless route would look."""
    apps = []
    monkeypatch.setattr(service, "App", lambda door: apps.append(app.App(door)) or apps[-1])
    await start_projector()
    await start_memory()
    http, client = await open_gateway(database_url=database_url), system.client
    await client.run("support", f"A holiday in {SECRET}", thread="t", id="done", user="ann", state={"place": SECRET})
    [item] = (await client.run("support", [17], thread="t", id="r", metadata={"place": SECRET})).waiting
    await client.run("support", [18], thread=SECRET)
    await client.memory(user="ann").remember("diet", f"A holiday in {SECRET}")
    await client.set_agent("private", {"model": "passthrough", "description": SECRET, "capabilities": ["travel"]})
    await client.set_schedule("s", "support", Schedule("@yearly", SECRET))
    await client.subscribe(SECRET, "support")
    await client.subscribe("news", "private")
    await client.save_checkpoint("t", SECRET)
    await client.save_checkpoint("t", "c")
    return Walk(http, apps[0].router, item.id)


class Walk:
    def __init__(self, http, router, waiting):
        self.http, self.bodies = http, bodies(waiting)
        self.ids = {"thread": "t", "chat": "t", "run": "r", "waiting": waiting, "key": "diet", "schedule": "s"}
        self.ids |= {"topic": "news", "capability": "travel", "checkpoint": "c", "name": "go", "action": "stop"} | QUERY
        self.routes = [
            Route(method, path.replace(":str", ""), tuple(handler.opt["roles"]))
            for path, handlers in router.route_handler_method_map.items()
            for method, handler in handlers.items()
            if method != "OPTIONS"
        ]
        assert self.bodies.keys() <= {route.path for route in self.routes}

    async def visit(self, route, secret):
        """Gives the status and the text of each reply."""
        headers = {"authorization": f"Bearer {secret}", "a2a-version": "1.0", "threadline-thread": "t"}
        if route.method == "websocket":
            return [await self._converse(route, headers)]
        if route.path == "/mcp":
            headers |= {"accept": "application/json, text/event-stream", "mcp-protocol-version": "2025-11-25"}
        is_form = route.path.startswith("/console")
        agents = ("private", "support") if re.search("{agent}|{model}", route.path) else ("support",)
        return [
            await self._send(route.method, path, headers=headers, params=params, **body)
            for path in (route.path.format_map(self.ids | {"agent": agent, "model": agent}) for agent in agents)
            for params in (({}, QUERY, {"q": "holiday"}) if route.method == "GET" else ({},))
            for body in (
                [{}]
                if route.method == "GET"
                else [{"data": FORM}]
                if is_form
                else [{"json": each} for each in self.bodies.get(route.path, [{}])]
            )
        ]

    async def _send(self, method, path, **options):
        async with self.http.stream(method, path, **options) as reply:
            is_endless = method == "GET" and "event-stream" in reply.headers.get("content-type", "")
            text = ""
            with suppress(TimeoutError):
                async with asyncio.timeout(0.5 if is_endless else None):
                    async for piece in reply.aiter_text():
                        text += piece
        is_turned_away = reply.headers.get("location", "").startswith("/console/sign-in")
        return 401 if is_turned_away else reply.status_code, text

    async def _converse(self, route, headers):
        address, heard = f"ws://127.0.0.1:{self.http.base_url.port}{route.path}", ""
        try:
            async with connect(address, additional_headers=headers, proxy=None) as socket:
                await socket.send(json.dumps({"type": "follow", "thread": "t"}))
                with suppress(TimeoutError):
                    while True:
                        heard += await asyncio.wait_for(socket.recv(), 1)
        except Exception as error:
            return error.response.status_code, ""
        return 101, heard


async def test_no_route_reads_or_changes_what_is_another_tenant_s(system, refunds, walk, key):
    async def state():
        store = system.store
        return await store.bus.last(store.subjects.LOG, store.subjects.of_tenant("log", "default"))

    async def is_at_rest():
        return not await system.store.bus.last(system.store.subjects.INBOX, system.store.subjects.every_inbox)

    owner, intruder = await key("admin"), await key("admin", tenant="other")
    reading = [each for each in walk.routes if each.method in ("GET", "websocket") or each.path.endswith("search")]
    # The walk does find the secret where it is allowed to.
    telling = {route.path for route in reading if SECRET in str(await walk.visit(route, owner))}
    assert len(telling) >= 25, telling

    await until(is_at_rest)
    before, asked = await state(), len(system.provider.requests)
    # Routes that create nothing come first, while the intruder has no thread of that name of its own.
    writing = sorted(
        set(walk.routes) - set(reading), key=lambda each: ("run" in each.roles[:1], each.path, each.method)
    )
    writing.sort(key=lambda each: "{run}" not in each.path and "{waiting}" not in each.path)
    for route in (*reading, *writing, *reading):
        for status, text in await walk.visit(route, intruder):
            assert SECRET not in text, route
            assert (status < 500 and status != 401) or route.path == "/console/sign-in", (route, text)
    await until(is_at_rest)
    assert (await state(), refunds) == (before, [])
    assert len(system.provider.requests) > asked
    assert SECRET not in str(system.provider.requests[asked:])


async def test_every_route_asks_for_a_key_and_for_its_roles(walk, key):
    keys = {role: await key(role) for role in ROLES}
    assert {route.path for route in walk.routes if not route.roles} == OPEN
    for route in (each for each in walk.routes if each.roles):
        assert {status for status, _ in await walk.visit(route, "wrong")} == {401}, route
        for role in set(ROLES) - {"admin", *route.roles}:
            assert {status for status, _ in await walk.visit(route, keys[role])} == {403}, (route, role)
