import pytest

from tests.support.story import Story, output, reply, spec
from threadline.core.commands import Alarm
from threadline.core.run_state import STOP_ALARM
from threadline.core.spending import Budget
from threadline.core.steps import OVER_BUDGET, Ruling
from threadline.core.values import Failure

WAITS = Budget(tokens=1000, on_exhausted="wait")


@pytest.mark.parametrize(
    "stop", [lambda s: s.report("2/turn_end", Ruling(verdict="stop")), lambda s: s.send(Alarm("r", STOP_ALARM, 105))]
)
def test_a_reply_that_the_budget_cut_is_not_the_output_of_a_stopped_run(stop):
    story = Story(spec("look"), budget=WAITS, stop_after=5, hooks=frozenset({"turn_end"}))
    story.start()
    story.report("1", reply("Let me look.", "look"))
    story.report("1.1", output("Found."))
    story.report("1/turn_end", Ruling())
    story.report("2", reply("We will refund 1", finish="budget"))
    stop(story)

    assert (story.run().status, story.run().output) == ("completed", "Let me look.")


def test_a_top_up_in_a_unit_that_the_budget_does_not_limit_is_refused():
    story = Story(budget=WAITS)
    story.start()
    story.report("1", Failure(OVER_BUDGET, "Too little is left."))

    assert story.answer(cost=1.0) == ["command.rejected"]
    assert 'only "tokens" to add' in story.last[0].error.message
    assert story.answer(tokens=500, cost=1.0)[-1] == "step.started 2"
