"""What an app.py gives to be deployed."""

from typing import Any

from threadline.agents import Agent
from threadline.errors import SetupError
from threadline.projections import Projection
from threadline.runnable import Runnable
from threadline.toolboxes import Toolbox


class App:
    """The agents, toolboxes and projections that are deployed together. What an agent holds comes with it."""

    def __init__(self, *members: Agent[Any, Any] | Toolbox | Projection) -> None:
        self.agents: dict[str, Agent[Any, Any]] = {}
        self.toolboxes: dict[str, Toolbox] = {}
        self.projections: dict[str, Projection] = {}
        for member in members:
            if isinstance(member, Projection):
                if self.projections.setdefault(member.name, member) is not member:
                    raise SetupError(f"The app has two projections named {member.name!r}. Rename one.")
                continue
            if isinstance(member, Runnable) and not isinstance(member, Agent):
                raise SetupError(f'An agent in an App needs a name. Give this {member.label} one with .named("...").')
            if not isinstance(member, Agent | Toolbox):
                raise SetupError(
                    f"App takes agents, as in App(support, triage), and was given {type(member).__name__}."
                )
            self._add(member)

    def _add(self, member: Agent[Any, Any] | Toolbox) -> None:
        known: dict[str, Any] = self.agents if isinstance(member, Agent) else self.toolboxes
        if member.name in known:
            if known[member.name] is not member:
                what = "agents" if isinstance(member, Agent) else "toolboxes"
                raise SetupError(f"The app has two {what} named {member.name!r}. Rename one.")
            return
        known[member.name] = member
        for held in (*member.toolboxes, *member.reaches()) if isinstance(member, Agent) else ():
            if isinstance(held, Agent | Toolbox):
                self._add(held)
