import pytest

from tests.support.story import Story, definition, output, reply, spec
from threadline.core.commands import Cancel
from threadline.core.loop.calling import MAX_CALLS_PER_TURN
from threadline.core.runs import Totals
from threadline.core.steps import ToolList
from threadline.core.values import Failure, digest


def test_a_run_reasons_acts_observes_and_answers():
    story = Story(spec("look"))
    assert story.start() == ["run.queued", "run.started", "prompt.set", "step.started 1"]
    assert story.run().phase == "thinking"
    assert story.report("1", reply("", "look")) == ["step.completed 1", "step.started 1.1"]
    assert story.run().phase == "calling_tools"
    assert story.report("1.1", output("seen")) == ["step.completed 1.1", "step.started 2"]
    assert story.run().phase == "observing"
    assert story.report("2", reply("Done.")) == ["step.completed 2", "run.completed"]
    run = story.run()
    assert (run.status, run.phase, run.output, run.usage) == ("completed", "finished", "Done.", Totals(20, 10))


def test_parallel_results_reach_the_model_in_call_order():
    story = Story(spec("look"))
    assert story.calling("look", "look")[1:] == ["step.started 1.1", "step.started 1.2"]
    assert story.report("1.2", Failure("error", "second")) == ["step.failed 1.2"]
    story.report("1.1", output("first"))
    assert story.results == [("first", False), ("second", True)]


def test_a_message_to_a_busy_thread_waits_and_then_sees_the_earlier_turn():
    story = Story()
    story.start("a", "One")
    assert story.start("b", "Two") == ["run.queued"]
    assert (story.run("b").phase, story.run("b").waiting_for) == ("idle", "the earlier run a")
    assert story.report("1", reply("Uno"), run="a")[1:] == ["run.completed", "run.started", "step.started 1"]
    assert [message.text for message in story.thread.messages] == ["One", "Uno", "Two"]


@pytest.mark.parametrize(("use_history", "since"), [(True, 0), (False, 2)])
def test_a_model_call_records_enough_to_rebuild_its_request(use_history, since):
    story = Story(use_history=use_history)
    story.start("a")
    story.report("1", reply("Uno"), run="a")
    story.start("b")
    effect = story.last[-1].effect
    assert effect.since == since
    assert effect.digest == digest((story.thread.prompt, story.thread.messages[since:]))


def test_the_iteration_limit_fails_the_run_and_leaves_no_call_without_a_result():
    story = Story(spec("look"), max_iterations=1)
    assert story.calling("look") == ["step.completed 1", "step.skipped 1.1", "run.failed"]
    assert (story.run().error.code, story.run().phase) == ("iteration_limit", "error")
    assert story.results == [("The run was stopped, so this did not run.", True)]


def test_a_failed_model_call_fails_its_run_and_the_next_run_starts():
    story = Story()
    story.start("r")
    story.start("next")
    story.report("1", Failure("provider", "No."))
    assert story.run().error == Failure("provider", "No.")
    assert story.run("next").status == "running"


@pytest.mark.parametrize(
    ("call", "finish", "message"),
    [
        ("missing", None, "There is no tool 'missing'. The tools are: look."),
        (("look", '{"a": '), None, "must be one JSON object"),
        (("look", "[1]"), None, "must be one JSON object"),
        (("look", '{"a":' * 40 + "1" + "}" * 40), None, "deeper than the limit"),
        (("look", '{"a":' * 9000 + "1" + "}" * 9000), None, "deeper than the limit"),
        (("look", {"amount": 1}), "length", "token limit"),
    ],
    ids=["unknown", "broken", "array", "deep", "very deep", "cut off"],
)
def test_a_call_that_cannot_run_is_an_error_that_the_model_sees(call, finish, message):
    story = Story(spec("look"))
    assert story.calling(call, finish=finish) == ["step.completed 1", "step.skipped 1.1", "step.started 2"]
    ((text, is_error),) = story.results
    assert message in text and is_error


def test_only_so_many_calls_of_one_reply_run():
    story = Story(spec("look"))
    events = story.calling(*["look"] * (MAX_CALLS_PER_TURN + 1))
    assert events[-2:] == [f"step.started 1.{MAX_CALLS_PER_TURN}", f"step.skipped 1.{MAX_CALLS_PER_TURN + 1}"]


def test_three_approvals_are_decided_apart_and_in_any_order():
    story = Story(spec("refund", approval=True))
    story.calling(*[("refund", {"amount": amount}) for amount in (10, 20, 30)])
    assert (story.run().status, story.run().phase) == ("waiting", "waiting")
    assert [item.arguments["amount"] for item in story.run().waiting] == [10, 20, 30]
    assert story.answer(2, approve=True) == ["step.completed 1.3/approval", "step.started 1.3"]
    assert story.answer(1, approve=False) == ["step.completed 1.2/approval", "step.skipped 1.2"]
    assert story.answer(0, approve=True) == ["step.completed 1.1/approval", "step.started 1.1"]


def test_text_never_counts_as_approval():
    story = Story(spec("refund", approval=True))
    story.calling("refund")
    assert story.start("next", "yes, approved") == ["run.queued"]
    assert story.answer(text="yes") == ["command.rejected"]
    assert story.run().status == "waiting"


def test_a_run_goes_on_under_the_definition_that_is_deployed_when_it_wakes():
    story = Story(spec("refund", approval=True))
    story.calling("refund")
    story.agent = definition(instruction="Changed.")
    assert story.answer(approve=True)[1:] == ["step.skipped 1.1", "prompt.set", "step.started 2"]
    assert story.thread.prompt.instruction == "Changed."


def test_cancelling_gives_every_call_a_result():
    story = Story(spec("pay"), spec("look", idempotent=True), spec("refund", approval=True))
    story.calling("pay", "look", "refund")
    assert story.send(Cancel("r"))[-1] == "run.cancelled"
    assert [text for text, _ in story.results] == [
        "The run was cancelled before this finished. It may have taken effect.",
        "The run was cancelled before this finished.",
        "The run was cancelled, so this did not run.",
    ]


def test_the_next_turn_is_told_that_a_cancelled_request_is_not_to_be_done():
    story = Story()
    story.start("r", "Refund everything.")
    story.send(Cancel("r"))
    story.start("next", "Hello")
    assert [message.text for message in story.thread.messages][1:] == ["[This request was cancelled.]", "Hello"]


def test_cancelling_a_queued_run_leaves_the_current_one_alone():
    story = Story(spec("look"))
    story.calling("look")
    story.start("next")
    assert story.send(Cancel("next")) == ["run.cancelled"]
    assert story.run().phase == "calling_tools"


def test_a_toolbox_is_listed_for_each_run_and_recorded_only_when_it_changes():
    story = Story(toolboxes=("time",))
    assert story.start()[-1] == "step.started 0/tools/time"
    story.report("0/tools/time", ToolList((spec("now"),)))
    story.report("1", reply("Hello."))
    story.start("b")
    assert story.last[-1].effect.known == digest((spec("now"),))
    assert story.report("0/tools/time", ToolList(), run="b") == ["step.completed 0/tools/time", "step.started 1"]
    story.report("1", reply("", "now"), run="b")
    assert (story.last[-1].effect.toolbox, story.last[-1].effect.tool) == ("time", "now")


def test_a_toolbox_that_cannot_be_listed_fails_the_run_with_its_error():
    story = Story(toolboxes=("broken", "slow"))
    story.start()
    story.report("0/tools/broken", Failure("server", "broken exited."))
    assert story.run().error.message == "broken exited."


def test_names_that_a_provider_would_refuse_or_confuse_are_mapped_apart():
    story = Story(spec("orders.get"), spec("orders_get"), spec("x" * 100))
    story.start()
    dotted, plain, long = (tool.name for tool in story.thread.prompt.tools)
    assert plain == "orders_get" and dotted.startswith("orders_get_") and len(long) == 64
    story.report("1", reply("", dotted, plain))
    assert [event.effect.tool for event in story.last[1:]] == ["orders.get", "orders_get"]
