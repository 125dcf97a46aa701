import pytest

from tests.support.story import Story, reply, spec
from threadline.core.admission import MAX_QUEUED_RUNS
from threadline.core.commands import Answer, Cancel, Start, parse, serialise
from threadline.core.options import Options
from threadline.core.spending import Budget
from threadline.errors import InvalidError


def rejection(story, command):
    assert story.send(command) == ["command.rejected"]
    return story.last[0].error.code


def test_a_start_has_one_fingerprint_for_its_sender_and_its_thread():
    start = Start("Hi", "r", options=Options(timeout=9, budget=Budget(cost=1)))
    assert parse(serialise(start)).fingerprint == start.fingerprint


def test_a_repeated_start_is_one_run_during_it_and_after_it():
    story = Story()
    story.send(Start({"a": 1, "b": 2}, "r"))
    assert story.send(Start({"b": 2, "a": 1}, "r")) == []
    story.report("1", reply("Hello."))
    assert story.send(Start({"a": 1, "b": 2}, "r")) == []
    assert rejection(story, Start("other", "r")) == "conflict"


def test_a_start_without_an_id_is_named_after_its_place_in_the_inbox():
    story = Story()
    story.send(Start("Hi"))
    story.send(Start("Hi"))
    assert story.thread.queue == ["inbox-1", "inbox-2"]


def test_a_run_beyond_the_queues_limit_fails_where_its_sender_can_see_it():
    story = Story()
    for number in range(MAX_QUEUED_RUNS):
        story.start(str(number))
    assert story.start("r") == ["run.queued", "run.failed"]
    assert story.run().error.code == "busy"


def test_an_answer_counts_once():
    story = Story(spec("refund", approval=True))
    story.calling("refund")
    id = story.run().waiting[0].id
    story.send(Answer(id, approve=True))
    assert story.send(Answer(id, approve=True)) == []
    assert rejection(story, Answer(id, approve=False)) == "conflict"
    assert rejection(story, Answer("other", approve=True)) == "not_found"


@pytest.mark.parametrize("answer", [{}, {"text": "yes"}, {"resolve": "retry"}, {"approve": True, "resolve": "fail"}])
def test_an_answer_must_fit_its_question(answer):
    story = Story(spec("refund", approval=True))
    story.calling("refund")
    assert rejection(story, Answer(story.run().waiting[0].id, **answer)) == "invalid"


def test_a_cancelled_run_takes_no_answer_and_no_second_cancel():
    story = Story(spec("refund", approval=True))
    story.calling("refund")
    id = story.run().waiting[0].id
    story.send(Cancel("r"))
    assert story.send(Cancel("r")) == []
    assert rejection(story, Answer(id, approve=True)) == "conflict"
    assert rejection(story, Cancel("other")) == "not_found"


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "malformed"),
        (b'{"type": "start", "input": "\xff"}', "malformed"),
        (b'{"input": "Hi"}', "missing required field `type`"),
        (b'{"type": "start", "input": "Hi", "usr": "ann"}', "unknown field `usr`"),
        (b'{"type": "report", "run": "r", "step": "1", "attempt": 1}', "Invalid value 'report'"),
        (b'{"type": "start", "input": "Hi", "id": "a\\u0000"}', "control characters"),
        (b'{"type": "start", "input": "Hi", "id": "%s"}' % (b"x" * 257), "256 bytes"),
        (b'{"type": "start", "input": %s}' % (b"[" * 33 + b"]" * 33), "32 levels"),
        (b'{"type": "start", "input": %s}' % (b"[" * 100_000 + b"]" * 100_000), "too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_command_is_refused_with_its_reason(data, reason):
    with pytest.raises(InvalidError, match=reason):
        parse(data)
