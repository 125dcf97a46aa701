import pytest

from tests.support.story import UNKNOWN, Story, output, reply, spec
from threadline.core import recovery
from threadline.core.commands import Answer, Cancel
from threadline.core.steps import NOT_DONE
from threadline.core.values import Failure


def doubted(**options):
    story = Story(spec("pay", **options))
    story.calling("pay")
    story.report("1.1", UNKNOWN)
    return story


def test_what_is_safe_to_repeat_is_tried_a_bounded_number_of_times():
    story = Story(spec("look", idempotent=True))
    story.calling("look")
    for attempt in range(1, recovery.MAX_ATTEMPTS):
        assert story.report("1.1", UNKNOWN, attempt) == ["step.lost 1.1", "step.retried 1.1"]
    assert story.report("1.1", UNKNOWN, recovery.MAX_ATTEMPTS)[1:] == ["step.failed 1.1", "step.started 2"]


def test_an_unknown_outcome_waits_for_a_person():
    run = doubted().run()
    assert (run.status, [(item.kind, item.tool) for item in run.waiting]) == ("waiting", [("unknown_outcome", "pay")])


def test_a_person_may_retry_and_a_second_doubt_is_a_new_question():
    story = doubted()
    first = story.run().waiting[0].id
    assert story.answer(resolve="retry")[1:] == ["step.retried 1.1"]
    story.report("1.1", UNKNOWN, attempt=2)
    assert story.send(Answer(first, resolve="retry")) == []
    assert story.run().waiting[0].id != first


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ({"resolve": "result", "result": "paid"}, ("paid", False)),
        ({"resolve": "result", "result": {"id": 7}}, ('{"id":7}', False)),
        ({"resolve": "fail"}, ("A person marked this call to pay as failed.", True)),
    ],
)
def test_a_person_may_say_how_it_ended(answer, result):
    story = doubted()
    story.answer(**answer)
    assert story.results == [result]


def test_on_unknown_report_tells_the_model():
    assert doubted(on_unknown="report").results == [("It is not known whether pay took effect. It timed out.", True)]


def test_a_late_result_settles_the_doubt_and_withdraws_the_question():
    story = doubted()
    question = story.run().waiting[0].id
    story.report("1.1", output("paid"))
    assert (story.results, story.run().phase) == ([("paid", False)], "observing")
    story.send(Answer(question, resolve="retry"))
    assert story.last[0].error.code == "conflict"


def test_a_late_result_is_recorded_once_even_after_the_run_has_ended():
    story = Story(spec("pay"))
    story.calling("pay")
    story.send(Cancel("r"))
    assert story.report("1.1", output("paid")) == ["step.reported_late 1.1"]
    assert story.report("1.1", output("paid")) == []


def test_a_late_result_of_an_earlier_attempt_does_not_end_the_present_one():
    story = doubted()
    story.answer(resolve="retry")
    assert story.report("1.1", output("paid"), attempt=1) == ["step.reported_late 1.1"]
    assert story.run().phase == "calling_tools"


@pytest.mark.parametrize(
    ("finding", "then"),
    [
        (output("paid"), ["step.completed 1.1", "step.started 2"]),
        (Failure(NOT_DONE, ""), ["step.retried 1.1"]),
        (Failure("error", "The ledger is down."), ["step.started 1.1/unknown/1"]),
    ],
)
def test_reconcile_decides_if_it_can(finding, then):
    assert doubted(reconciles=True).report("1.1/reconcile/1", finding)[1:] == then


def test_a_reconcile_that_keeps_getting_lost_ends_with_a_person():
    story = doubted(reconciles=True)
    for attempt in range(1, recovery.MAX_ATTEMPTS + 1):
        story.report("1.1/reconcile/1", UNKNOWN, attempt)
    assert story.run().waiting[0].kind == "unknown_outcome"


def test_a_result_of_the_wrong_kind_counts_as_lost():
    story = Story(spec("pay"))
    story.calling("pay")
    assert story.report("1.1", reply("Hello."))[0] == "step.lost 1.1"


def parked():
    story = Story(spec("look"))
    story.calling("look")
    story.decide(lambda draft: recovery.park(draft, 5))
    return story


def test_a_parked_run_keeps_its_results_and_moves_only_when_retried():
    story = parked()
    assert story.report("1.1", output("seen")) == ["step.completed 1.1"]
    assert story.run().waiting[0].kind == "parked"
    assert story.answer(resolve="retry")[1:] == ["step.started 2"]


def test_failing_a_parked_run_lets_the_next_one_start():
    story = parked()
    story.start("next")
    story.answer(resolve="fail")
    assert (story.run().error.code, story.run("next").status) == ("parked", "running")
