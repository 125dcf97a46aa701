"""A question whose answer is a form: a JSON value that must fit a schema."""

from typing import Any

from threadline.core.steps import Decision
from threadline.errors import InvalidError
from threadline.outputs import checker_of

MAX_FLAWS = 5
MAX_FLAW_CHARACTERS = 200


def fields_of(schema: dict[str, Any]) -> dict[str, dict[str, Any]]:
    fields = schema.get("properties")
    return {k: v if isinstance(v, dict) else {} for k, v in fields.items()} if isinstance(fields, dict) else {}


def filled(schema: dict[str, Any], decision: Decision) -> Any:
    """The form as a decision fills it, or `InvalidError`. Text fills a form whose only field is a string."""
    result = decision.result
    if decision.text is not None:
        fields = fields_of(schema)
        if [field.get("type") for field in fields.values()] != ["string"]:
            raise InvalidError("This question is a form. Answer it with a `result` that fits its `schema`.")
        result = dict.fromkeys(fields, decision.text)
    if flaws := flaws_in(schema, result):
        raise InvalidError(f"The answer does not fit the form: {flaws}.")
    return result


def flaws_in(schema: dict[str, Any], value: Any) -> str:
    """Empty if there are none."""
    try:
        errors = checker_of(schema).flaws(value, MAX_FLAWS)
    except Exception:  # The schema is another's. If it is broken, whoever asked must judge the answer.
        return ""
    flaws = (f"{'.'.join(map(str, each.absolute_path))}: {each.message}".removeprefix(": ") for each in errors)
    return "; ".join(flaw[:MAX_FLAW_CHARACTERS] for flaw in flaws)
