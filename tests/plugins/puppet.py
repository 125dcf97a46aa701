"""A model that does what its input says, and plugins made of functions."""

import json

from tests.support.provider import Reply
from threadline import Plugin
from threadline.core.events import StepCompleted
from threadline.core.steps import Ruling


def plan(*replies):
    """Each is a text, a call `(tool, arguments)`, or a list of those. Then the model says its tools' last results."""
    return json.dumps({"plan": [each if isinstance(each, list) else [each] for each in replies]})


async def puppet(request):
    messages = request["messages"]
    asked = [at for at, each in enumerate(messages) if each["role"] == "user" and '{"plan"' in each["content"]]
    if not asked:
        return messages[-1]["content"]
    since = messages[asked[-1] + 1 :]
    replies = json.loads(next(line for line in messages[asked[-1]]["content"].splitlines()[::-1] if '{"plan"' in line))
    turn = sum(each["role"] == "assistant" for each in since) + json.dumps(messages[asked[-1] :]).count("was withheld")
    if turn < len(replies["plan"]):
        parts = replies["plan"][turn]
        text = "".join(part for part in parts if isinstance(part, str))
        return Reply(text, tuple(tuple(part) for part in parts if isinstance(part, list)))
    last = max(at for at, each in enumerate(since) if each["role"] == "assistant")
    return "|".join(each["content"] for each in since[last:] if each["role"] == "tool")


def hooks(name="Hooks", **members):
    plugin = Plugin()
    vars(plugin).update(name=name, **members)
    return plugin


async def echo(text: str = "") -> str:
    return text


async def rulings(system, thread):
    results = [event.result for event in await system.events(thread) if isinstance(event, StepCompleted)]
    return [result for result in results if isinstance(result, Ruling)]


def shown(request):
    return [tool["function"]["name"] for tool in request.get("tools", ())]
