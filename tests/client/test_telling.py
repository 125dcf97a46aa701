"""What no hook has had the chance to pass is told only to a reader who asks for it."""

import pytest

from tests.support.story import UNKNOWN, Story, output, spec
from threadline.client.telling import told
from threadline.core import events as ev
from threadline.core.commands import Cancel
from threadline.core.steps import Question, Ruling
from threadline.core.values import Failure

SECRET = "4111 1111"


def reported_late(story):
    story.send(Cancel("r"))
    story.report("1.1", output(SECRET))


def failed_late(story):
    story.send(Cancel("r"))
    story.report("1.1", Failure("tool_error", SECRET))


def reconciled(story):
    story.report("1.1", UNKNOWN)
    story.report("1.1/reconcile/1", output(SECRET))
    story.report("1.1/after_tool", Ruling(text="[card]"))


def suspended(story):
    story.report("1.1", Question("Which card?", resume={"card": SECRET}))


@pytest.mark.parametrize("happen", [reported_late, failed_late, reconciled, suspended])
def test_what_a_tool_says_by_another_road_is_left_out_unless_asked_for(happen):
    story = Story(spec("pay", reconciles=True), hooks=frozenset({"after_tool"}))
    story.calling("pay")
    happen(story)
    commit = ev.Commit(1, "c", 1, story.now, "support", 1, 0, None, events=story.events)
    plain, whole = (list(told(commit, held=held)) for held in (False, True))

    assert SECRET not in repr(plain) and SECRET in repr(whole)
    assert [(each.id, type(each.event)) for each in plain] == [(each.id, type(each.event)) for each in whole]
