from tests.topics.test_topics import listener
from threadline import Agent
from threadline.core.events import StepCharged
from threadline.patterns import chain
from threadline_cli.terminal.progress import LiveProgress
from threadline_cli.terminal.timeline import summary


async def test_the_terminal_shows_each_child_with_what_it_got_and_gave(system, capsys):
    a, b = listener("a"), listener("b", input=list[int])
    await system.start(chain(["a", "b"]).named("line"), a, b, services=["agent"])
    progress = LiveProgress()
    async for update in system.client.stream("line", "x", thread="t"):
        progress.show(update)
    lines = [line for line in capsys.readouterr().err.splitlines() if line.startswith(("→", "←", "✗"))]
    assert lines[:3] == ["→ a: x", "← a: a got x", "→ b: a got x"] and lines[3].startswith("✗ b: ")


async def test_the_timeline_says_what_a_child_spent(system):
    await system.start(chain(["a"]).named("line"), Agent("a"))
    await system.client.run("line", "x", thread="t")
    [charge] = [event for event in await system.events("t") if isinstance(event, StepCharged)]
    assert summary(charge) == "the child spent 10 tokens in, 5 out, cost unknown"
