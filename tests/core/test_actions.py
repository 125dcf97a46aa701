import pytest

from tests.support.story import UNKNOWN, Story, output, reply, spec
from threadline.core.commands import Cancel, Start, serialise
from threadline.core.messages import Media, Message, Text, ToolCall, ToolResult
from threadline.core.options import Complete, Options, SetHistory, UseTool
from threadline.core.steps import Fetch, Fetched, ToolList
from threadline.errors import InvalidError

HELLO = Message("user", (Text("Hello"),))
CALL = Message("assistant", (ToolCall("c", "look", "{}"),))
RESULT = Message("tool", (ToolResult("c", "look", (Text("seen"),)),))


def act(story, action, input=None, run="r"):
    return story.send(Start(input, run, options=Options(action=action)))


def test_a_direct_tool_call_needs_approval_and_may_have_an_unknown_outcome_like_any_other():
    story = Story(spec("refund", approval=True))
    assert act(story, UseTool("refund"), {"order": "17"})[-1] == "step.started 1/approval"
    assert story.answer(approve=True)[-1] == "step.started 1"
    assert story.last[-1].effect.arguments == {"order": "17"}
    story.report("1", UNKNOWN)
    story.answer(resolve="result", result="paid")
    assert (story.run().output, story.thread.messages) == ("paid", [])


def test_a_direct_call_reaches_only_what_the_agents_filter_allows():
    story = Story(toolboxes=("files",), tool_filter={"files": ["read*"]})
    for run, tool in (("r", "write"), ("s", "read.all")):
        act(story, UseTool(tool), {}, run)
        story.report("0/tools/files", ToolList((spec("read.all"), spec("write"))), run=run)
    assert story.run().error.code == "unknown_tool"
    story.report("1", output("text"), run="s")
    assert story.run("s").output == "text"


def test_cancelling_a_direct_call_says_nothing_in_the_conversation():
    story = Story(spec("look"))
    act(story, UseTool("look"), {})
    assert story.send(Cancel("r")) == ["step.failed 1", "run.cancelled"]
    assert story.thread.messages == []


def test_a_completion_offers_no_tools_and_runs_none():
    story = Story(spec("look"), toolboxes=("files",))
    assert act(story, Complete(), "Hi")[-1] == "step.started 1"
    assert story.thread.prompt.tools == ()
    assert story.report("1", reply("", "look"))[1:] == ["step.skipped 1.1", "run.failed"]


def test_an_applied_prompt_joins_the_conversation():
    story = Story(toolboxes=("docs",))
    act(story, Fetch("docs", "prompt", "greet"))
    assert story.report("1", Fetched(messages=(HELLO,)))[1:] == ["message.added", "run.completed"]
    assert story.thread.messages == [HELLO]
    assert story.run().output == [{"role": "user", "parts": [{"type": "text", "text": "Hello"}]}]


def test_a_server_that_the_agent_lacks_is_named():
    story = Story(toolboxes=("docs",))
    act(story, Fetch("files", "resources"))
    assert story.run().error.message == "support has no server 'files'. It has: docs."


def test_setting_the_history_waits_its_turn_and_is_what_the_next_run_sees():
    story = Story()
    story.start("first")
    assert act(story, SetHistory((HELLO, CALL, RESULT))) == ["run.queued"]
    assert story.report("1", reply("Hi"), run="first")[-2:] == ["history.set", "run.completed"]
    story.start("next", "More")
    assert story.thread.messages == [HELLO, CALL, RESULT, Message("user", (Text("More"),))]


@pytest.mark.parametrize(
    "messages", [(CALL,), (RESULT,), (CALL, HELLO), (CALL, RESULT, RESULT), (Message("user", CALL.parts), RESULT)]
)
def test_a_history_that_no_provider_would_take_is_refused(messages):
    with pytest.raises(InvalidError, match=r"(?i)message"):
        serialise(Start(None, "r", options=Options(action=SetHistory(messages))))


def test_a_run_may_bring_attachments_a_model_and_parameters():
    story, picture = Story(params={"temperature": 1, "seed": 7}), Media("image/png", b"png")
    story.send(Start("What is it?", "r", options=Options((picture,), "other.model", {"temperature": 0})))
    assert story.thread.messages[0].parts == (Text("What is it?"), picture)
    assert (story.thread.prompt.model, story.thread.prompt.params) == ("other.model", {"temperature": 0, "seed": 7})
    story.report("1", reply("A cat."))
    story.start("next")
    assert story.thread.prompt.model == "p.m"
