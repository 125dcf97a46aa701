"""Whatever has happened to a thread, what a model is sent is a valid conversation, and is what the log says it was."""

from collections import Counter

import pytest

from tests.support.chance import Chance
from tests.support.story import Story, reply, spec
from threadline.core import events as ev
from threadline.core import window
from threadline.core.commands import Pause, Start
from threadline.core.draft import Draft
from threadline.core.loop.budgets import in_force
from threadline.core.loop.compaction import Compaction
from threadline.core.loop.queueing import advance
from threadline.core.messages import Media, Message, Text, ToolResult, flaw_in
from threadline.core.options import Options
from threadline.core.spending import Budget
from threadline.core.steps import CallModel, Ruling, Summarise
from threadline.core.thread import Address, Thread
from threadline.core.values import digest


def requests_of(seed):
    """Each attempt's step and request, from a second fold that has only the events."""
    chance, (thread, replayed) = Chance(seed), (Thread(Address("default", "t")) for _ in range(2))
    agent = chance.agent(max_iterations=20)
    for now in range(150):
        chance.happening(thread)(draft := Draft(thread, now, agent.hooks))
        advance(draft, agent)
        for event in draft.events:
            replayed.apply(event, now)
            if isinstance(event, ev.StepStarted | ev.StepRetried):
                step = replayed.runs[event.run].steps[event.step]
                if isinstance(step.effect, CallModel | Summarise):
                    yield replayed, step, window.request(replayed, step.effect)
        assert flaw_in(thread.history) is None, seed


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_every_request_is_a_valid_conversation_and_has_its_recorded_digest(first):
    seen = Counter()
    for seed in range(first, first + 100):
        for thread, step, (prompt, messages) in requests_of(seed):
            assert flaw_in(messages) is None and messages[0].role == "user", seed
            assert digest((prompt, messages)) == step.effect.digest, seed
            is_call = isinstance(step.effect, CallModel)
            seen.update(
                summaries=not is_call,
                retries=step.attempt > 1,
                clipped=is_call and step.effect.clip is not None,
                beside_a_call=any(run.progress.calls for run in thread.started),
                spared=bool(thread.summary and thread.summary.spared),
            )
    assert all(seen.values()), seen


def test_no_request_is_measured_while_the_window_is_unknown(monkeypatch):
    monkeypatch.setattr(window, "size", lambda messages: pytest.fail("It was measured."))
    story = Story(spec("look"), compaction=Compaction())

    assert story.calling("look") == ["step.completed 1", "step.started 1.1"]


def test_a_result_of_many_parts_is_cut_as_one_and_keeps_its_media():
    image = Media("image/png", b"x")
    message = Message("tool", (ToolResult("c", "look", (*[Text("row")] * 1000, image)),))
    text, kept = window.clipped([message], 200)[0].parts[0].parts

    assert (len(text.text) < 250, kept) == (True, image)


def test_an_attached_text_counts_for_its_length():
    sizes = [window.size([Message("user", (Media(kind, b"x" * 10**6),))]) for kind in ("text/csv", "image/png")]

    assert sizes[0] > 10**6 > 10**4 > sizes[1]


def test_a_reply_that_a_hook_rewrote_is_not_taken_at_its_providers_count():
    story = Story(hooks=frozenset({"after_model"}), budget=Budget(tokens=10**6))
    story.start()
    story.report("1", reply("Short."))
    story.report("1/after_model", Ruling(text="x" * 5000))
    story.start("next")

    assert story.last[-1].effect.allowance.input_tokens > 5000


def test_nobody_answers_beside_a_paused_run_whose_model_call_is_open():
    story = Story(on_busy="steer", hooks=frozenset({"after_model"}))
    story.start()
    story.send(Pause("r"))
    story.report("1", reply("Held."))

    assert story.start("aside") == ["run.queued"]


def test_a_callers_budget_cannot_lift_its_agents():
    story = Story()
    story.send(Start("Hi", "r", options=Options(budget=Budget(tokens=9000, cost=1.0, on_exhausted="wait"))))

    assert in_force(story.thread.runs["r"], Budget(tokens=500)) == Budget(500, 1.0, "fail")
    assert in_force(story.thread.runs["r"], Budget(cost=2.0, on_exhausted="wait")) == Budget(9000, 1.0, "wait")
