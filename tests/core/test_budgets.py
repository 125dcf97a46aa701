import pytest

from tests.support.story import Story, output, reply, spec
from threadline.core.commands import Alarm
from threadline.core.run_state import STOP_ALARM
from threadline.core.spending import Budget
from threadline.core.steps import Ruling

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
