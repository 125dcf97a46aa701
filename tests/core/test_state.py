import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.story import Story, spec
from threadline.core import events as ev
from threadline.core import state
from threadline.core.commands import Cancel
from threadline.core.messages import Text
from threadline.core.patches import difference, is_same, patched
from threadline.core.steps import ToolOutput

START = {"total": 0, "paid": [], "seen": False, "cart": {"a": 1}}
KEYS = st.sampled_from(["a", "b", "-", "0", "a/b", "~", ""])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
STATES = st.dictionaries(KEYS, JSON, max_size=3)


def changing(before=START, **after):
    return ToolOutput((Text("ok"),), difference(before, before | after))


def two_calls(initial=START):
    story = Story(spec("pay"), initial_state=initial)
    story.calling("pay", "pay")
    return story


def test_parallel_changes_merge_in_call_order_and_a_lost_update_is_reported():
    story = two_calls()
    story.report("1.2", changing(total=20, paid=[20], seen=True))
    assert story.thread.state == START
    story.report("1.1", changing(total=10, paid=[10], seen=True))
    assert story.thread.state == START | {"total": 20, "paid": [10, 20], "seen": True}
    assert story.run().conflicts == (ev.Conflict("1.2", "/total", found=10, wanted=20),)


def test_two_increments_that_agree_are_still_a_conflict():
    story = two_calls()
    story.report("1.1", changing(total=1))
    story.report("1.2", changing(total=1))
    assert [conflict.path for conflict in story.run().conflicts] == ["/total"]


def test_a_change_whose_place_is_gone_is_kept_in_its_conflict():
    story = two_calls()
    story.report("1.1", changing(cart=None))
    story.report("1.2", changing(cart={"a": 1, "b": 2}))
    assert story.run().conflicts == (ev.Conflict("1.2", "/cart/b", None, 2, applied=False),)


def test_a_cancel_keeps_what_finished_calls_changed():
    story = two_calls()
    story.report("1.2", changing(total=20))
    story.send(Cancel("r"))
    assert story.thread.state["total"] == 20


@pytest.mark.parametrize(
    "patch",
    [
        [{"op": "move", "from": "/a", "path": "/b"}],
        [{"op": "add", "path": "total", "value": 1}],
        [{"op": "remove", "path": "/cart"}, {"op": "add", "path": "/cart/b", "value": 1}],
        [{"op": "remove", "path": "/total"}] * 2,
    ],
)
def test_a_foreign_patch_that_cannot_be_merged_breaks_nothing(patch):
    story = two_calls()
    assert story.report("1.1", ToolOutput((), tuple(patch)))[0] == "step.lost 1.1"


@settings(max_examples=300, derandomize=True, deadline=None)
@given(STATES, STATES, STATES)
def test_any_two_changes_merge_and_the_events_rebuild_the_state(before, first, second):
    story = two_calls(dict(before))
    patches = [difference(before, after) for after in (first, second)]
    assert [state.flaw_in(patch) for patch in patches] == [None, None]
    story.agent.initial_state.clear()
    story.report("1.1", ToolOutput((), patches[0]))
    assert is_same(story.thread.state, first) and not story.run().conflicts
    story.report("1.2", ToolOutput((), patches[1]))
    rebuilt = {}
    for event in story.events:
        if isinstance(event, ev.StateChanged):
            rebuilt = patched(rebuilt, event.patch)
    assert rebuilt == story.thread.state
