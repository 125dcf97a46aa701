"""JSON Patches that say what they expect to find, so that two made from one state can be merged."""

import copy
from collections.abc import Iterator
from typing import Any

import jsonpatch
from jsonpointer import escape

from threadline.core.steps import Patch


def patched(state: dict[str, Any], patch: Patch) -> dict[str, Any]:
    """A new state. The patch is copied, since later operations may change what an earlier one added."""
    changed: dict[str, Any] = jsonpatch.apply_patch(state, copy.deepcopy(list(patch)))
    return changed


def difference(before: dict[str, Any], after: dict[str, Any]) -> Patch:
    """A `test` comes before each `replace` and `remove`. Appends name no index, so that they never collide."""
    return tuple(_changes("", before, after))


def _changes(path: str, before: Any, after: Any) -> Iterator[dict[str, Any]]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            place = f"{path}/{escape(key)}"
            if key not in after:
                yield from ({"op": "test", "path": place, "value": before[key]}, {"op": "remove", "path": place})
            elif key not in before:
                yield {"op": "add", "path": place, "value": after[key]}
            else:
                yield from _changes(place, before[key], after[key])
    elif isinstance(before, list) and isinstance(after, list) and is_same(before, after[: len(before)]):
        yield from ({"op": "add", "path": f"{path}/-", "value": item} for item in after[len(before) :])
    elif not is_same(before, after):
        yield from ({"op": "test", "path": path, "value": before}, {"op": "replace", "path": path, "value": after})


def is_same(one: Any, other: Any) -> bool:
    """As `==`, except that True is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(is_same(value, other[key]) for key, value in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(is_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
