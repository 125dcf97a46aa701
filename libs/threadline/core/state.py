"""Merging what tools and hooks have changed into the thread's state.

A hook's change is merged at once, and those of parallel tools in call order. Where a change finds another value than it
read, the later one stands, and a conflict records both.
"""

from typing import Any

from jsonpointer import JsonPointer, JsonPointerException, escape

from threadline.core import events as ev
from threadline.core.draft import Draft
from threadline.core.patches import is_same
from threadline.core.run_state import RunState
from threadline.core.steps import Patch
from threadline.core.values import DECIMAL

_ABSENT: Any = object()


def assign(draft: Draft, run: RunState, values: dict[str, Any]) -> None:
    """Set keys at the top of the state."""
    if values:
        patch = tuple({"op": "add", "path": f"/{escape(key)}", "value": value} for key, value in values.items())
        draft.add(ev.StateChanged(run.id, patch))


def merge(draft: Draft, run: RunState, *, is_last: bool = False) -> None:
    """With `is_last`, a call's change no longer waits for the calls before it."""
    unmerged = run.progress.unmerged
    if not unmerged:
        return
    turn = f"{run.turn}."
    calls = sorted(int(id[len(turn) :]) for id in unmerged if id.startswith(turn) and id[len(turn) :].isdigit())
    ids = [f"{turn}{index}" for index in calls]
    for id in [id for id in unmerged if id not in ids]:
        _merge(draft, run, id, unmerged[id])
    for index, id in zip(calls, ids, strict=True):
        earlier = (run.steps.get(f"{turn}{each}") for each in range(1, index))
        if is_last or all(step is not None and (not step.is_open or step.state == "held") for step in earlier):
            _merge(draft, run, id, unmerged[id])


def _merge(draft: Draft, run: RunState, step: str, patch: Patch) -> None:
    """The operations are those of `patches.difference`, so none depends on another."""
    state, fitting, conflicts = draft.thread.state, [], []
    read = {operation["path"]: operation.get("value") for operation in patch if operation["op"] == "test"}
    for operation in (each for each in patch if each["op"] != "test"):
        path, wanted = operation["path"], operation.get("value", _ABSENT)
        holder, key = _place(state, path)
        if isinstance(holder, list) and key == "-" and operation["op"] == "add":
            fitting.append(operation)
        elif not isinstance(holder, dict):
            conflicts.append(ev.Conflict(step, path, None, _shown(wanted), applied=False))
        else:
            found = holder.get(key, _ABSENT)
            # Two calls that each turn 0 into 1 may both have meant to add one.
            agrees = is_same(found, wanted) and not _has_number(wanted)
            if not agrees and not is_same(found, read.get(path, _ABSENT)):
                conflicts.append(ev.Conflict(step, path, _shown(found), _shown(wanted)))
            if not agrees:
                fitting.append(operation | {"op": "add"} if found is _ABSENT else operation)
    draft.add(ev.StateChanged(run.id, tuple(fitting), step))
    for conflict in conflicts:
        draft.add(ev.StateConflicted(run.id, conflict))


def _has_number(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_number, value.values() if isinstance(value, dict) else value))
    return type(value) in (int, float) or (isinstance(value, str) and DECIMAL.fullmatch(value) is not None)


def _place(state: dict[str, Any], path: str) -> tuple[Any, str]:
    """What holds the value at `path`, if anything does, and its key there."""
    *outer, key = JsonPointer(path).parts
    holder: Any = state
    for part in outer:
        holder = holder.get(part) if isinstance(holder, dict) else None
    return holder, key


def _shown(value: Any) -> Any:
    return None if value is _ABSENT else value


def flaw_in(patch: Patch) -> str | None:
    """Why an executor's patch could not be merged, if it could not."""
    paths = []
    for operation in patch:
        op, path = operation.get("op"), operation.get("path")
        if op not in ("add", "replace", "remove", "test") or ("value" in operation) == (op == "remove"):
            return "each operation must be `remove`, or `add`, `replace` or `test` with a value"
        try:
            if not isinstance(path, str) or not JsonPointer(path).parts:
                return "each operation needs a path below the top"
        except JsonPointerException:
            return f"{path!r:.100} is not a JSON Pointer"
        if op != "test":
            paths.append(path)
    changed = {path for path in paths if not path.endswith("/-")}
    ancestors = {path[:at] for path in paths for at, character in enumerate(path) if character == "/"}
    if changed & ancestors or len(changed) < sum(not path.endswith("/-") for path in paths):
        return "no two operations may change the same place"
    return None
