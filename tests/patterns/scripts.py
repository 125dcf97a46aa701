"""Agents whose instruction is their name, and a model that answers for each as a test says."""

import json

from threadline import Agent, App

PLANNER = "planner"


def agent(name, **options):
    return Agent(name, name, **options)


def speaker(request):
    first = request["messages"][0]
    return first["content"].split()[0] if first["role"] == "system" else ""


def asked(system, name):
    """The last message of each request that this agent made."""
    return [each["messages"][-1]["content"] for each in system.provider.requests if speaker(each) == name]


def plan(*steps):
    return {"steps": [tasks(*step) for step in steps]}


def tasks(*wanted):
    return {"tasks": [{"agent": name, "task": task} for name, task in wanted]}


async def start(system, *agents, **answers):
    """An agent gives its answers in turn, and then the last again. With none, it says `name(input)`."""

    async def script(request):
        if (left := answers.get(name := speaker(request))) is None:
            return f"{name}({request['messages'][-1]['content']})"
        answer = left.pop(0) if len(left) > 1 else left[0]
        return json.dumps(answer) if isinstance(answer, dict) else answer

    await system.start(*App(*agents).agents.values(), script=script, lease=0.5)
