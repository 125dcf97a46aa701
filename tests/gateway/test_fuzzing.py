"""schemathesis against a gateway with all its services. FUZZ_SEED and FUZZ_EXAMPLES make it search further."""

import asyncio
import os
import sys
from pathlib import Path

import pytest

from tests.gateway.talking import metric, start
from tests.support.provider import ScriptedProvider
from threadline.agents import Agent
from threadline_llm.presets import PRESETS

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.timeout(600)
async def test_no_request_gets_a_server_error_or_a_reply_that_the_document_does_not_describe(
    system, open_gateway, start_projector, start_memory, database_url, exits, tmp_path
):
    # Whatever model a request names, it is served from here.
    provider = exits.enter_context(ScriptedProvider(lambda request: "Hello."))
    config = "".join(f"{name}: {{base_url: '{provider.base_url}'}}\n" for name in PRESETS if name != "generic")
    await system.start(Agent("support"), config=config)
    await start_projector()
    await start_memory()
    http = await open_gateway(database_url=database_url)
    await start(http, thread="t", id="r")
    await http.put("/v1/threads/t/checkpoints/c")
    await http.put("/v1/schedules/s", json={"agent": "support", "cron": "@yearly", "input": "Hi"})

    options = {
        "checks": CHECKS,
        "phases": os.environ.get("FUZZ_PHASES", "fuzzing"),
        "seed": os.environ.get("FUZZ_SEED", "1"),
        "max-examples": os.environ.get("FUZZ_EXAMPLES", "15"),
        "generation-database": "none",
        "suppress-health-check": "all",
        "request-timeout": "60",
        "max-redirects": "0",
    }
    fuzzer = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("schemathesis"),
        "run",
        str(http.base_url.join("/openapi.json")),
        "--no-shrink",
        *(f"--{name}={value}" for name, value in options.items()),
        cwd=tmp_path,
        env=os.environ | {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("fuzzing_hooks.py")), "no_proxy": "*"},
    )
    try:
        await fuzzer.wait()
    finally:
        if fuzzer.returncode is None:
            fuzzer.kill()

    assert fuzzer.returncode == 0
    for route in ("/v1/runs", "/v1/threads", "/v1/threads/{thread}/forks", "/v1/memory/{kind}/{owner}/entries/{key}"):
        assert await metric(http, "threadline_gateway_requests_total", route=route, status="200") > 0, route
