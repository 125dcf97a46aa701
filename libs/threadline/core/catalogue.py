"""The tools that an agent offers its model, under names that every provider accepts."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from threadline.core.messages import ToolSchema
from threadline.core.steps import ToolSpec
from threadline.core.values import Failure, digest

_VALID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_INVALID = re.compile(r"[^A-Za-z0-9_-]")

CLIENT = "threadline/client"
"""The toolbox of a run's `client_tools`, which its caller runs."""

MAX_CLIENT_TOOLS = 128


class Offer(NamedTuple):
    toolbox: str
    spec: ToolSpec


def own_toolbox(agent: str) -> str:
    """The toolbox that holds an agent's Python tools."""
    return f"agent/{agent}"


def flaw_in_client_tools(tools: Sequence[ToolSchema]) -> str | None:
    if len(tools) > MAX_CLIENT_TOOLS:
        return f"A run may have {MAX_CLIENT_TOOLS} client tools at most."
    for tool in tools:
        if not _VALID.fullmatch(tool.name):
            return f"The client tool {tool.name[:100]!r} needs a name of 1 to 64 letters, digits, `_` or `-`."
        if tool.parameters.get("type") != "object":
            return f'The parameters of the client tool {tool.name} must be a JSON Schema with "type": "object".'
    return "Two client tools have the same name." if len({tool.name for tool in tools}) < len(tools) else None


class Catalogue:
    """A tool keeps its name if that is valid and no earlier toolbox took it.

    Otherwise it gets a suffix that depends only on its toolbox and name, so that the name is stable.
    """

    def __init__(self, toolboxes: Iterable[tuple[str, Iterable[ToolSpec]]]) -> None:
        self.offers: dict[str, Offer] = {}
        for toolbox, specs in toolboxes:
            for spec in specs:
                name = spec.name
                if name in self.offers or not _VALID.fullmatch(name):
                    name = f"{_INVALID.sub('_', name)[:55]}_{digest((toolbox, name))[:8]}"
                self.offers[name] = Offer(toolbox, spec)
        self.schemas = tuple(
            ToolSchema(name, spec.description, spec.parameters) for name, (_, spec) in self.offers.items()
        )

    def with_client_tools(self, tools: Sequence[ToolSchema]) -> "Catalogue":
        """One that is named like any tool here is left out, even while that tool is hidden from the model."""
        if not tools:
            return self
        taken = {*self.offers, *(offer.spec.name for offer in self.offers.values())}
        specs = [ToolSpec(tool.name, tool.description, tool.parameters) for tool in tools if tool.name not in taken]
        return Catalogue([*((toolbox, [spec]) for toolbox, spec in self.offers.values()), (CLIENT, specs)])

    def find(self, name: str, shown: Iterable[str] | None = None) -> Offer | Failure:
        """By the name that the model sees, or else by the tool's own. With `shown`, only among those."""
        offers = self.offers if shown is None else {each: self.offers[each] for each in shown if each in self.offers}
        offer = offers.get(name) or next((each for each in offers.values() if each.spec.name == name), None)
        if offer is None:
            known = ", ".join(offers) or "none"
            return Failure("unknown_tool", f"There is no tool {name[:100]!r}. The tools are: {known}.")
        return offer
