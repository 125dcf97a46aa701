"""A guard with a misspelt name would let everything through, so it is pointed out."""

import pytest

from tests.plugins.puppet import echo
from threadline import Agent, Plugin
from threadline.errors import SetupError
from threadline.guard_names import unmatched_guards
from threadline.plugins import Guardrail, Permissions, Rule


def test_a_method_that_is_nearly_a_hook_is_refused_unless_the_hook_is_there():
    class Slip(Plugin):
        def before_tool_call(self, ctx): ...

    class Helped(Slip):
        def before_tool(self, ctx): ...

    Agent("a", plugins=[Helped()])
    with pytest.raises(SetupError, match=r"Slip\.before_tool_call is not a hook\. Name it before_tool"):
        Agent("a", plugins=[Slip()])


def denying(*names):
    return [Permissions([Rule(deny=names)])]


def test_a_guard_of_no_tool_is_a_warning():
    guardrail = Guardrail(lambda arguments: True, on="arguments", tools="wire_*", name="cap")
    agent = Agent("a", tools=[echo], plugins=denying("ehco", "ec*"), guardrails=[guardrail])
    assert list(unmatched_guards([agent])) == [
        "Agent 'a': 'wire_*' in guardrail(cap) matches none of its tools.",
        "Agent 'a': 'ehco' in Permissions matches none of its tools. Did you mean 'echo'?",
    ]


def test_a_guard_of_a_tool_that_is_elsewhere_is_none():
    shared = denying("echo", "ask_human", "b", "transfer_to_b")
    agents = [
        Agent("a", plugins=shared, human_input=True, agents=["b"], handoffs=["b"]),
        Agent("b", tools=[echo], plugins=shared),
        Agent("c", servers=["files"], plugins=denying("write_file")),
    ]
    assert list(unmatched_guards(agents)) == []
