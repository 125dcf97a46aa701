"""Whatever arrives in whatever order, the record stays one that a strict provider and a new worker can use."""

import random

import msgspec
import pytest

from tests.support.story import UNKNOWN, Story, output, reply, spec
from threadline.core import recovery
from threadline.core.commands import Answer, Cancel, Report, Start
from threadline.core.events import Event
from threadline.core.steps import NOT_DONE, Ask, CallModel
from threadline.core.thread import Thread
from threadline.core.values import Failure, encode

TOOLS = (
    spec("pay"),
    spec("look", idempotent=True),
    spec("refund", approval=True, reconciles=True),
    spec("mail", on_unknown="report"),
)
ANSWERS = [{"approve": True}, {"approve": False}, {"resolve": "retry"}, {"resolve": "fail"}]


def possible_reports(story, chance):
    run = story.thread.current
    for step in run.steps.values() if run else ():
        if step.state == "running" and not isinstance(step.effect, Ask):
            names = chance.choices(["pay", "look", "refund", "mail", "missing"], k=chance.randrange(4))
            result = reply("Hm.", *names) if isinstance(step.effect, CallModel) else output("ok")
            yield Report(run.id, step.id, step.attempt, result)
            yield Report(run.id, step.id, step.attempt, error=chance.choice([UNKNOWN, Failure(NOT_DONE, "No.")]))


@pytest.mark.parametrize("seed", range(40))
def test_any_history_folds_back_to_the_same_state_with_every_call_answered(seed):
    chance, story, sent = random.Random(seed), Story(*TOOLS, max_iterations=4), []
    for _ in range(200):
        run = story.thread.current
        choices = list(possible_reports(story, chance)) * 3
        sent += choices
        choices += [Start("Hi", str(chance.randrange(30))), *chance.sample(sent, min(2, len(sent)))]
        choices += [Answer(ask.id, **chance.choice(ANSWERS)) for _, ask in run.asks] * 2 if run else []
        if run and chance.random() < 0.03:
            story.send(Cancel(chance.choice(story.thread.queue)))
        elif chance.random() < 0.02:
            story.decide(lambda draft: recovery.park(draft, 5))
        else:
            story.send(chance.choice(choices))
        run = story.thread.current
        assert run is None or any(step.state == "running" for step in run.steps.values()), "The run is stranded."

    again = Thread(story.thread.address)
    for event in msgspec.json.decode(encode(story.events), type=list[Event]):
        again.apply(event, 100.0)
    assert again == story.thread == msgspec.json.decode(encode(story.thread), type=Thread)

    messages = story.thread.messages
    for message, following in zip(messages, messages[1:], strict=False):  # noqa: RUF007
        answered = [part.call for part in following.parts] if following.role == "tool" else []
        assert answered == [call.id for call in message.calls]
