"""examples/support, on real processes."""

import json
import shutil
from pathlib import Path

import threadline
from tests.support.provider import ScriptedProvider, calls
from threadline.archive import export_thread
from threadline.core.thread import Address
from threadline.testing import assert_replays
from threadline_cli.stack.supervisor import LocalStack

EXAMPLE = Path(__file__).parents[2] / "examples" / "support"


async def script(request):
    """An input that is a list is the call to make. Any other is said back, after the system prompt."""
    first, *_, last = (message["content"] for message in request["messages"])
    if request["messages"][-1]["role"] == "tool":
        return last
    return calls(tuple(json.loads(last))) if last.startswith("[") else f"{first}\n{last}"


async def test_the_support_agent_refunds_with_approval_hides_cards_and_remembers(tmp_path, monkeypatch):
    folder = shutil.copytree(EXAMPLE, tmp_path / "support", ignore=shutil.ignore_patterns(".*"))
    with (
        ScriptedProvider(script) as provider,
        LocalStack(folder, env={"MODEL": "generic.scripted", "MODEL_URL": provider.base_url}) as stack,
    ):
        async with threadline.connect(stack.nats_url) as client:

            async def use(tool, **arguments):
                return await client.run("support", json.dumps([tool, arguments]), thread="t", user="ann")

            assert "There is no tool 'refund'" in (await use("refund", order="18", amount=10)).output
            await use("look_up", order="18")
            assert (await use("refund", order="18", amount=10)).output == "Refunded $10.00 of order 18."

            (approval,) = (await use("refund", order="18", amount="500")).waiting
            assert "It is over $50." in approval.text
            stack.kill("agent")
            assert (
                await client.answer("t", approval.id, wait=None, approve=True)
            ).output == "Refunded $500.00 of order 18."
            assert await client.state("t") == {"prices": {"18": 900}, "refunded": {"18": 510}}

            run = await client.run("support", "My card is 4111 1111 1111 1111.", thread="t", user="ann")
            assert "Order 18: $510.00" in run.output and run.output.endswith("My card is [card number].")
            assert "4111 1111" not in json.dumps(provider.requests)

            await use("remember", key="contact", value="Prefers email.")
            for user, is_recalled in (("ann", True), ("bob", False)):
                run = await client.run("support", "How will you contact me?", user=user)
                assert ("Prefers email." in run.output) == is_recalled

            lines = [line async for line in export_thread(client.store, Address("default", "t"))]
    (tmp_path / "t.jsonl").write_bytes(b"".join(lines))
    monkeypatch.setenv("MODEL", "generic.scripted")
    monkeypatch.setenv("MODEL_URL", provider.base_url)
    assert_replays(tmp_path / "t.jsonl", folder)
