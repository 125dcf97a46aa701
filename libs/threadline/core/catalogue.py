"""The tools that an agent offers its model, under names that every provider accepts."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from threadline.core.messages import ToolSchema
from threadline.core.steps import ToolSpec
from threadline.core.values import Failure, digest

_VALID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_INVALID = re.compile(r"[^A-Za-z0-9_-]")


class Offer(NamedTuple):
    toolbox: str
    spec: ToolSpec


def own_toolbox(agent: str) -> str:
    """The toolbox that holds an agent's Python tools."""
    return f"agent/{agent}"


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

    def find(self, name: str, shown: Iterable[str] | None = None) -> Offer | Failure:
        """By the name that the model sees, or else by the tool's own. With `shown`, only among those."""
        offers = self.offers if shown is None else {each: self.offers[each] for each in shown if each in self.offers}
        offer = offers.get(name) or next((each for each in offers.values() if each.spec.name == name), None)
        if offer is None:
            known = ", ".join(offers) or "none"
            return Failure("unknown_tool", f"There is no tool {name[:100]!r}. The tools are: {known}.")
        return offer
