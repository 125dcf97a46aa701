import asyncio
import json
import re

import pytest

from tests.cli.command import threadline
from threadline.presence import announce
from threadline.store.registry import AgentInfo, ProviderInfo, ToolboxInfo, ToolInfo


@pytest.fixture
def cli(tmp_path, nats_url, namespace):
    env = {"THREADLINE_NATS_URL": nats_url, "THREADLINE_NAMESPACE": namespace}
    return lambda *arguments: asyncio.to_thread(threadline, tmp_path, *arguments, **env)


def cells(done):
    assert done.returncode == 0, done.stderr
    return [re.split("  +", line) for line in done.stdout.splitlines()[1:]]


async def test_agents_show_who_is_offline_and_keep_text_as_text(store, cli):
    await store.registry.register(AgentInfo("shop", "[red]Sells\x1b[2J", ("p.m",), ("pay",), ("files",)))
    await store.registry.register(AgentInfo("old"))
    await announce(store, "agent", ["shop"])

    assert cells(await cli("agents")) == [
        ["old", "offline", "-", "-"],
        ["shop", "online", "p.m", "pay, files", r"[red]Sells\x1b[2J"],
    ]
    listed = json.loads((await cli("agents", "--json")).stdout)
    assert [(each["name"], each["online"]) for each in listed] == [("old", False), ("shop", True)]


async def test_tools_and_models_show_their_problems(store, cli):
    assert "No toolbox has registered" in (await cli("tools")).stderr
    await store.registry.register(ToolboxInfo("bank", (ToolInfo("pay", "Pay.\n\nMore.", approval=True),)))
    await store.registry.register(ToolboxInfo("files", problem="It exited:\n\x1b[2Jno such folder"))
    await store.registry.register(ProviderInfo("acme", "chat", ("m",), {"fast": "acme.m"}, "It has no key."))
    await announce(store, "llm", ["acme"])

    assert cells(await cli("tools")) == [
        ["bank", "offline", "pay", "approval", "Pay."],
        ["files", "offline", "-", "-"],
        [""],
        ["files: It exited:"],
        [r"\x1b[2Jno such folder"],
    ]
    assert cells(await cli("models")) == [
        ["acme", "problem", "chat", "m"],
        ["acme", "problem", "chat", "fast = acme.m"],
        [""],
        ["acme: It has no key."],
    ]
