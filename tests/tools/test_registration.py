from contextlib import AsyncExitStack

import psutil
import pytest
import yaml

from tests.chaos.limits import full_stream
from tests.support.waiting import until
from threadline import Agent, tool
from threadline.config import load_config
from threadline.core.steps import Fetch
from threadline.errors import SetupError
from threadline.store.registry import ToolboxInfo, ToolInfo
from threadline.toolboxes import Toolbox
from threadline_tools.service import serve
from threadline_tools.trial import try_server


@tool(approval=True)
def refund() -> str:
    """Pay back."""
    return "paid"


async def registered(store):
    return {info.name: info for info in await store.registry.all(ToolboxInfo)}


def config_of(folder, servers):
    (folder / "threadline.yaml").write_text(yaml.safe_dump({"mcp": {"servers": servers}}))
    return load_config(folder)


async def test_named_toolboxes_and_skills_are_served_and_registered(store, owner, tmp_path):
    (skill := tmp_path / "skills" / "poems").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: poems\ndescription: Write poems.\n---\nRhyme.")
    agent = Agent("a", toolboxes=[Toolbox("held", [refund]), "elsewhere"], skills=["skills"])
    async with serve(store, [agent], config_of(tmp_path, {}), toolboxes=[Toolbox("spare", [refund])], drain=0) as names:
        found = await registered(store)
        assert sorted(names) == list(found) == ["agent/a", "held", "skills/a", "spare"]
        assert found["held"].tools == (ToolInfo("refund", "Pay back.", approval=True),)
        assert (await owner.call("refund", toolbox="spare")).text == "paid"
        assert "poems" in str((await owner.list("skills/a")).tools)
        assert (await owner.send(Fetch("held", "prompts"))).code == "not_found"


async def test_a_toolbox_may_not_take_a_servers_name(store, tmp_path, server):
    config = config_of(tmp_path, {"shop": server("plain")})
    with pytest.raises(SetupError, match="both named 'shop'"):
        async with serve(store, [], config, toolboxes=[Toolbox("shop", [refund])]):
            pass


async def test_a_servers_problem_is_registered_and_cleared_with_no_call(offer, store, server, tmp_path):
    async def entry():
        return (await registered(store)).get("shop")

    async def has_tools():
        return (await entry()).tools

    await offer(servers={"shop": server("plain", cwd="later")})
    assert "is not a folder" in (await until(entry)).problem
    (tmp_path / "later").mkdir()
    await until(has_tools)
    assert (await entry()).problem is None


async def test_a_huge_toolbox_keeps_every_name(offer, store):
    await offer(*(tool(lambda: 1, name=f"t{number}", description="語" * 1000) for number in range(200)))
    tools = (await registered(store))["agent/shop"].tools
    assert len(tools) == 200 and 0 < len(tools[0].description) < 1000


async def test_a_full_store_delays_only_the_registration(store, owner):
    await store.registry.register(ToolboxInfo("earlier"))

    async def is_registered():
        return "agent/shop" in await registered(store)

    async with AsyncExitStack() as running:
        async with full_stream(store.bus, store.subjects.REGISTRY):
            await running.enter_async_context(serve(store, [Agent("shop", tools=[refund])], drain=0))
            assert (await owner.call("refund")).text == "paid"
            assert not await is_registered()
        await until(is_registered)


async def test_a_server_can_be_tried_with_no_bus_and_is_then_stopped(tmp_path, server):
    config = config_of(tmp_path, {"shop": server("plain"), "missing": {"command": "no-such-program"}})
    assert "orders.get" in [spec.name for spec in await try_server(config, "shop")]
    assert not psutil.pid_exists(int((tmp_path / "journal").read_text().split()[1]))
    assert "'no-such-program', was not found" in (await try_server(config, "missing")).message
