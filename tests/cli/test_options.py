"""What `run` and `chat` may ask for, and what they show of it."""

import asyncio
import json

import pytest

from tests.cli.command import Terminal, threadline
from tests.support.provider import calls, in_turn
from threadline import Agent, ToolContext
from threadline.calls import Delta
from threadline.core.events import StepCompleted
from threadline.core.messages import Message, Usage
from threadline.core.steps import ModelReply
from threadline.core.thread import Address
from threadline.core.values import encode
from threadline_cli.terminal.timeline import summary


@pytest.fixture
def env(nats_url, namespace):
    return {"THREADLINE_NATS_URL": nats_url, "THREADLINE_NAMESPACE": namespace}


@pytest.fixture
def cli(tmp_path, env):
    return lambda *arguments, **options: asyncio.to_thread(threadline, tmp_path, *arguments, **options, **env)


async def test_a_model_and_a_file_reach_the_provider_and_typed_output_is_json(system, cli, tmp_path):
    await system.start(Agent("a", output=dict[str, str]), script=in_turn('{"seen": "a cat\\u009b"}'))
    (tmp_path / "cat.png").write_bytes(b"\x89PNG")
    done = await cli("run", "a", "What is it?", "--model", "generic.other", "--attach", "cat.png")
    await cli("chat", "a", "--model", "generic.third", input="Hi\n")

    assert json.loads(done.stdout) == {"seen": "a cat\x9b"} and "\x9b" not in done.stdout
    assert [request["model"] for request in system.provider.requests] == ["other", "third"]
    assert "data:image/png;base64,iVBORw==" in str(system.provider.requests[0])


@pytest.mark.parametrize(("file", "message"), [("absent.png", "does not exist"), ("notes", "an ending such as")])
async def test_a_file_that_cannot_be_attached_is_a_mistake_in_the_command(cli, tmp_path, file, message):
    (tmp_path / "notes").touch()
    done = await cli("run", "a", "Hi", "--attach", file)
    assert done.returncode == 2 and message in done.stderr


async def test_a_terminal_shows_the_latest_progress_of_a_tool(system, tmp_path, env):
    words = asyncio.Queue()

    async def copy(ctx: ToolContext) -> None:
        subject = system.store.subjects.deltas(Address(ctx.tenant, ctx.thread))
        while text := await words.get():
            await system.store.bus.publish(subject, encode(Delta(ctx.run, ctx.step, ctx.attempt, "progress", text)))

    await system.start(Agent("a", tools=[copy]), script=in_turn(calls(("copy", {})), "Copied."))
    with Terminal(tmp_path, "run", "a", "Copy", **env) as terminal:
        await terminal.shows("→ copy()")
        for said, shown in ("1 of 2", "copy: 1 of 2"), ("2 of 2\x1b[2J", r"copy: 2 of 2\x1b[2J"), ("", "Copied."):
            words.put_nowait(said)
            await terminal.shows(shown)


@pytest.mark.parametrize(
    ("usage", "text"),
    [
        (Usage(10, 5), "(10 tokens in, 5 out, cost unknown)"),
        (Usage(10, 5, 0.0), "(10 tokens in, 5 out, $0.000000)"),
        (Usage(10, 5, 1e-7), "(10 tokens in, 5 out, under $0.000001)"),
        (Usage(10, 5, 0.00125, 8), "(10 tokens in of which 8 cached, 5 out, $0.001250)"),
    ],
)
def test_the_timeline_tells_an_unknown_price_from_a_low_one(usage, text):
    assert summary(StepCompleted("r", "1", ModelReply(Message("assistant", ()), "stop", usage))).endswith(text)


def test_the_timeline_names_the_model_that_answered():
    reply = ModelReply(Message("assistant", (), "groq.spare"), "stop", Usage(10, 5))
    assert summary(StepCompleted("r", "1", reply)).startswith("groq.spare answered")
