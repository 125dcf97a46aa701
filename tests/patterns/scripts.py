"""Agents whose instruction is their name, and a model that answers for each as a test says."""

import json

from tests.support.system import SERVICES
from threadline import Agent, App
from threadline.config import PROVIDERS
from threadline.project import load_project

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


async def serve(system, folder, script):
    """Runs a project, with every provider's address set to the script's. `folder` is the test's `tmp_path`."""
    own = (folder / "threadline.yaml").read_text() if (folder / "threadline.yaml").exists() else ""
    await system.start(script=script, services=[])
    (folder / "threadline.yaml").write_text(own)
    section = f"{{base_url: '{system.provider.base_url}', api_key: none, format: chat}}"
    (folder / "threadline.secrets.yaml").write_text("".join(f"{name}: {section}\n" for name in PROVIDERS))
    system.agents = load_project(folder).agents
    for name in SERVICES:
        await system.add(name)
