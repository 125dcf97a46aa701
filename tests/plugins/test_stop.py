import asyncio

import pytest

from tests.plugins.puppet import echo, plan, puppet
from threadline import Agent
from threadline.errors import SetupError
from threadline.stop import ConsecutiveErrors, Looping, MaxRounds, MaxTokens, TextMatches, Timeout, ToolCalled

A, B, BAD = ("echo", {"text": "a"}), ("echo", {"text": "b"}), ("echo", {"text": []})
COUNT = ("count", {})


def said_b(ctx):
    return ctx.rounds[-1][0][1].parts[0].text == "b"


CASES = [
    (MaxRounds(2), [A, B, A], "max_rounds", 2),
    (MaxRounds(2), [A, "Done."], "stop", 2),
    (MaxTokens(40), [A, B, A, B], "max_tokens", 3),
    (ToolCalled("ec*"), [BAD, COUNT, A, B], "tool_called", 3),
    (TextMatches("^DONE"), [A, ["DONE", B], A], "text_matches", 2),
    (MaxRounds(2) | TextMatches("DONE"), [A, "DONE"], "text_matches", 2),
    (ConsecutiveErrors(2), [BAD, A, BAD, BAD, A], "consecutive_errors", 4),
    (Looping(), [B, A, ("echo", '{ "text":"a" }'), A, A], "looping", 4),
    (Looping(2), [A, B, A, B, A], "looping", 4),
    (Looping(2), [COUNT, COUNT, COUNT], "stop", 4),
    (ToolCalled("count") & MaxRounds(3), [COUNT, A, B, A], "tool_called+max_rounds", 3),
    (MaxRounds(2) & ~ToolCalled("count"), [A, B, A], "max_rounds+not(tool_called)", 2),
    (MaxRounds(2) & ~ToolCalled("count"), [COUNT, B, A], "stop", 4),
    (said_b | MaxRounds(9), [A, B, A], "said_b", 2),
    (lambda ctx: ctx.turn == 2 and "enough", [A, B, A], "enough", 2),
]


async def test_each_condition_stops_a_run_at_its_turn_and_gives_its_reason(system):
    counted = []

    async def count() -> int:
        counted.append(1)
        return len(counted)

    agents = [Agent(f"a{at}", tools=[echo, count], stop=case[0]) for at, case in enumerate(CASES)]
    await system.start(*agents, script=puppet)
    runs = await asyncio.gather(*(system.client.run(f"a{at}", plan(*case[1])) for at, case in enumerate(CASES)))
    assert [(run.stop_reason, run.usage.input_tokens // 10) for run in runs] == [case[2:] for case in CASES]


async def test_a_timeout_cuts_a_slow_tool_short_and_the_thread_goes_on(system):
    async def slow() -> None:
        await asyncio.Event().wait()

    await system.start(Agent("a", tools=[slow], stop=MaxRounds(9) | Timeout(2)), script=puppet)
    run = await system.client.run("a", plan(["Looking.", ("slow", {})]), thread="t", wait=30)
    assert (run.status, run.stop_reason, run.output) == ("completed", "timeout", "Looking.")
    assert (await system.client.run("a", plan("Hello."), thread="t")).output == "Hello."


@pytest.mark.parametrize(
    ("stop", "seconds"),
    [
        (Timeout(5) | Timeout(3) | MaxRounds(1), 3),
        (Timeout(5) & Timeout(3), 5),
        (Timeout(5) & MaxRounds(1), None),
        ((Timeout(1) & MaxRounds(1)) | Timeout(9), 9),
        (~Timeout(5), None),
        (~(~Timeout(5) & MaxRounds(1)), 5),
    ],
    ids=str,
)
def test_a_deadline_is_set_only_where_time_alone_is_enough(stop, seconds):
    assert Agent("a", stop=stop).stop_after == seconds


def test_a_slip_in_combining_conditions_is_refused():
    with pytest.raises(SetupError, match="would drop one"):
        Agent("a", stop=MaxRounds(1) or Timeout(1))
    for stop in (MaxRounds, [MaxRounds(1)], 5):
        with pytest.raises(SetupError, match="such as MaxRounds"):
            Agent("a", stop=stop)
