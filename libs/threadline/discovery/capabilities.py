"""Capabilities are dotted names. `nlp.summarization` satisfies `nlp`, and `nlp2` does not."""

import re
from collections.abc import Iterable, Sequence

from threadline.errors import InvalidError
from threadline.store.registry import AgentInfo

MAX_LABELS = 64
"""Of each kind, on one agent."""

_DOTTED = re.compile(r"(?=.{1,128}\Z)[\w-]+(\.[\w-]+)*")


def check_dotted(what: str, name: object) -> None:
    if not isinstance(name, str) or not _DOTTED.fullmatch(name):
        raise InvalidError(
            f"{name!r:.140} cannot name a {what}. Use up to 128 letters, digits and '_-', with dots between words."
        )


def satisfies(agent: AgentInfo, capability: str) -> bool:
    return any(each == capability or each.startswith(f"{capability}.") for each in agent.capabilities)


def matches(agent: AgentInfo, capability: str | None, tag: str | None) -> bool:
    return (capability is None or satisfies(agent, capability)) and (tag is None or tag in agent.tags)


def unmet(name: str, requires: Iterable[str], agents: Sequence[AgentInfo]) -> str | None:
    """What the agent `name` requires and no other has, in a sentence."""
    others = [agent for agent in agents if agent.name != name]
    missing = [each for each in requires if not any(satisfies(agent, each) for agent in others)]
    if not missing:
        return None
    return f"Agent {name!r} requires {', '.join(missing)}, which no other agent has. {on_offer(others)}"


def on_offer(agents: Iterable[AgentInfo]) -> str:
    known = sorted({each for agent in agents for each in agent.capabilities})
    return f"The capabilities are: {', '.join(known[:MAX_LABELS])}." if known else "None declares a capability."
