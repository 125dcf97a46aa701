import asyncio
import os
import subprocess
import sys
import time

import httpx

from tests.gateway.talking import STREAM, detail, metric, start
from tests.support.waiting import until
from threadline.bus.nats import NatsBus
from threadline.presence import service_is_up
from threadline.store import Store
from threadline_cli.stack.ports import free_port


async def test_ready_means_that_a_run_could_complete(system, refunds, http):
    ready = await http.get("/readyz")
    assert (ready.status_code, ready.json()["missing"]) == (200, [])
    assert (ready.json()["checks"]["projector"], ready.json()["checks"]["postgres"]) == ("down", "down")

    await system.stop("llm")
    unready = await http.get("/readyz")
    assert (unready.status_code, unready.json()["ready"], unready.json()["missing"]) == (503, False, ["llm"])
    assert (await http.get("/healthz")).status_code == 200


async def test_readiness_reports_how_far_behind_the_projector_is(
    refunds, open_gateway, start_projector, start_memory, database_url
):
    http = await open_gateway(database_url=database_url)
    await start(http)
    assert (await http.get("/readyz")).json()["projector_lag"] > 0

    await start_projector()
    await start_memory()
    await http.get("/v1/waiting")
    report = (await http.get("/readyz")).json()
    assert (set(report["checks"].values()), report["projector_lag"]) == ({"up"}, 0)


async def test_a_flood_of_requests_for_readiness_makes_ten_writes_a_second(store, http):
    async def writes():
        await asyncio.gather(*(http.get("/readyz") for _ in range(30)))
        return (await store.bus.last(store.subjects.REGISTRY, store.subjects.trial_write)).sequence

    before, began = await writes(), time.monotonic()
    assert 1 <= await writes() - before <= 1 + 10 * (time.monotonic() - began)


async def test_without_its_streams_it_is_not_ready_and_takes_no_run(nats_url, namespace, open_gateway, exits):
    bus = await NatsBus.connect(nats_url)
    exits.push_async_callback(bus.close)
    http = await open_gateway(Store(bus, namespace))

    assert "nats" in (await http.get("/readyz")).json()["missing"]
    detail(await http.post("/v1/runs", json={"agent": "support", "input": "Hi"}), 503)


async def test_metrics_count_by_route_and_hold_no_id(refunds, http):
    await start(http, thread="private", id="r")
    await http.get("/v1/threads/private/runs/r")
    await http.get("/private")

    total = "threadline_gateway_requests_total"
    assert await metric(http, total, method="POST", route="/v1/runs", status="200") == 1
    assert await metric(http, total, route="/v1/threads/{thread}/runs/{run}") == 1
    assert await metric(http, total, route="none", status="404") == 1
    assert "private" not in (await http.get("/metrics")).text


async def test_as_a_process_it_ends_its_streams_and_exits_on_sigterm(nats_url, store):
    port = free_port()
    environment = {
        "THREADLINE_NATS_URL": nats_url,
        "THREADLINE_NAMESPACE": store.subjects.namespace,
        "THREADLINE_PORT": str(port),
        "THREADLINE_API_KEY": "s3cret",
        "THREADLINE_DRAIN_SECONDS": "3600",
    }
    command = [sys.executable, "-m", "threadline_cli", "serve", "gateway"]
    with subprocess.Popen(command, env=os.environ | environment) as gateway:
        try:
            await until(lambda: service_is_up(store, "gateway"))
            url, key = f"http://127.0.0.1:{port}/v1/threads/t/events", {"authorization": "Bearer s3cret"}
            async with httpx.AsyncClient(trust_env=False, timeout=30) as http:
                assert (await http.get(url)).status_code == 401
                async with http.stream("GET", url, headers=STREAM | key) as reply:
                    gateway.terminate()
                    assert (await reply.aread()).startswith(b": keep-alive")
            assert gateway.wait(30) == 0
        finally:
            gateway.kill()
