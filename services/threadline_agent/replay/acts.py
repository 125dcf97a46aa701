"""What an agent's code does that a replay compares. Hooks count by their consequences, so one that only watches can
come and go."""

from typing import Any, NamedTuple, cast

from threadline.core import events as ev
from threadline.core import steps
from threadline.core.run_state import CANCELLED
from threadline.workflows.requests import fingerprint

Key = tuple[str, str]
"""A run, and one of its steps or `END`."""

END = "(end)"
ENDINGS = (ev.RunCompleted, ev.RunFailed, ev.RunCancelled)
OPERATIONAL = ("paused", "parked", "code_changed")
"""Questions that are about the system, and not the agent's own."""


class Act(NamedTuple):
    event: ev.RunEvent
    id: int
    at: float
    state: dict[str, Any]
    """The thread's, just after."""


def key_of(event: ev.Event) -> Key | None:
    """None unless the event is an act."""
    if type(event) is ev.StepStarted:
        effect = event.effect
        if type(effect) is steps.Consult or (type(effect) is steps.Keep and effect.name == "patched"):
            return None
        if type(effect) is steps.Ask and (effect.origin is not None or effect.reason in OPERATIONAL):
            return None
        return event.run, event.step
    if type(event) is ev.StepSupplied or (type(event) is ev.StepSkipped and event.error.code != CANCELLED):
        return event.run, event.step
    return (cast(ev.RunEvent, event).run, END) if type(event) in ENDINGS else None


def gist(act: Act) -> dict[str, Any]:
    """What must be the same, in the order in which a difference is looked for."""
    match event := act.event:
        case ev.StepStarted():
            return _of_effect(event.effect)
        case ev.StepSkipped():
            return {"step": f"refuse {event.tool}", "reason": event.error.message}
        case ev.StepSupplied():
            return {"step": f"answer for {event.tool}", "result": event.result.parts}
        case ev.RunCompleted():
            return {"step": "complete", "output": event.output, "stop reason": event.stop_reason, "state": act.state}
        case ev.RunFailed():
            return {"step": "fail", "error": f"{event.error.code}: {event.error.message}", "state": act.state}
    return {"step": "be cancelled"}


def _of_effect(effect: steps.Effect) -> dict[str, Any]:
    match effect:
        case steps.CallModel():
            return {"step": "call the model", "request": effect.digest, "budget": effect.allowance}
        case steps.Summarise():
            return {"step": "summarise", "request": effect.digest, "budget": effect.allowance}
        case steps.Generate():
            return {"step": "call a model", "request": (effect.prompt, effect.messages), "budget": effect.allowance}
        case steps.CallTool():
            return {"step": f"call {effect.tool}", "arguments": effect.arguments}
        case steps.Reconcile():
            return {"step": f"reconcile {effect.tool}"}
        case steps.ListTools():
            return {"step": f"list the tools of {effect.toolbox}"}
        case steps.Fetch():
            return {"step": f"fetch {effect.what} from {effect.toolbox}", "arguments": (effect.name, effect.arguments)}
        case steps.Ask():
            kind = f"ask ({effect.reason})" if effect.tool is None else f"ask ({effect.reason}) about {effect.tool}"
            return {"step": kind, "arguments": effect.arguments, "question": effect.text, "form": effect.schema}
        case steps.CallAgent():
            return {"step": f"start {effect.agent}", "input": effect.input, "budget": effect.budget}
        case steps.HandOff():
            return {"step": f"hand off to {effect.agent}", "context": effect.context}
        case steps.Compute():
            return {"step": f"run {effect.name}", "arguments": f"(digest {effect.digest})"}
        case steps.AwaitSignal():
            return {"step": f"await the signal {effect.name}"}
        case steps.Keep():
            # What `ctx.tool` keeps of its arguments is compared at the call itself, where it can be shown.
            return {"step": "call a tool" if effect.name.startswith("tool ") else f"keep {effect.name}"}
    return {"step": "sleep"}


def first_unlike(then: Act, now: Act) -> tuple[str, Any, Any] | None:
    """The aspect in which two acts differ, as it was and as it is."""
    old, new = gist(then), gist(now)
    if old["step"] != new["step"]:
        return "step", old["step"], new["step"]
    for aspect, value in old.items():
        # A child's input may have been a set, which another process writes in another order.
        if value != new[aspect] and (aspect != "input" or fingerprint(value) != fingerprint(new[aspect])):
            return aspect, value, new[aspect]
    match then.event, now.event:
        case ev.StepStarted(effect=steps.Sleep(until=was)), ev.StepStarted(effect=steps.Sleep(until=until)):
            if was != until and abs((was - then.at) - (until - now.at)) > 0.002:
                return "length", f"{round(was - then.at, 2):g} s", f"{round(until - now.at, 2):g} s"
    return None
