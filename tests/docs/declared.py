"""Ends the app.py that a page's samples make, so that all that they declare is deployed."""

from threadline import Agent, App, Projection, Tool, Toolbox


def app_of(names):
    """A tool that no agent has gets an agent of its own."""
    values = list(names.values())
    for app in [each for each in values if isinstance(each, App)]:
        values += app.agents.values()
    agents = {each.name: each for each in reversed(values) if isinstance(each, Agent)}
    held = [tool for each in values if isinstance(each, Agent | Toolbox) for tool in each.tools]
    loose = [each for each in values if isinstance(each, Tool) and not any(each is tool for tool in held)]
    others = [each for each in values if isinstance(each, Toolbox | Projection)]
    return App(*agents.values(), *[Agent(f"with_{each.name}", tools=[each]) for each in loose], *others)
