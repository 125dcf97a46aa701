import dataclasses

from tests.support.story import Story, definition, reply, spec
from threadline.core.steps import Fetched


def test_each_agent_of_a_handoff_is_told_only_what_it_recalled_itself():
    peers = {}
    story = Story(handoffs=(spec("transfer_to_billing"),), recall=("memory/triage", 3), peers=peers)
    billing = definition(instruction="Bill.", handoffs=(spec("transfer_to_sales"),), recall=("memory/billing", 3))
    peers["billing"] = dataclasses.replace(billing, name="billing")
    peers["sales"] = dataclasses.replace(definition(instruction="Sell."), name="sales")
    story.start()
    story.report("0/recall", Fetched("For triage."))
    story.report("1", reply("", "transfer_to_billing"))
    assert story.last[-1].effect.toolbox == "memory/billing"
    story.report("1/recall", Fetched("For billing."))
    assert story.thread.prompt.instruction == "Bill.\n\nFor billing."
    story.report("2", reply("", "transfer_to_sales"))
    assert story.thread.prompt.instruction == "Sell."
