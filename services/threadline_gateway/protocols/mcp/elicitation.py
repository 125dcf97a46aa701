"""What a run waits for, as forms that the host shows its person. No tool lets the host's model approve."""

from typing import Literal

from msgspec import Struct

from threadline.client.answers import Deciding
from threadline.core.runs import Run, Waiting
from threadline.errors import InvalidError
from threadline.forms import fields_of
from threadline_gateway.answering import answer_as, roles_for
from threadline_gateway.context import Context
from threadline_gateway.protocols.jsonrpc import Json
from threadline_gateway.protocols.turns import in_full
from threadline_gateway.roles import Caller

MAX_FORMS = 100

_PLAIN_TYPES = ("string", "number", "integer", "boolean")
_APPROVAL = {"approve": {"type": "boolean", "title": "Approve", "default": False}}
_ANSWER = {"answer": {"type": "string", "title": "Answer"}}


class Filled(Struct):
    action: Literal["accept", "decline", "cancel"]
    content: Json | None = None


def can_show_forms(capabilities: Json) -> bool:
    modes = capabilities.get("elicitation")
    return isinstance(modes, dict) and (not modes or "form" in modes)


def forms_for(run: Run, caller: Caller) -> Json:
    """By item. What this caller may not answer, or a form cannot hold, is left out."""
    return {
        item.id: {
            "method": "elicitation/create",
            "params": {"mode": "form", "message": in_full(item), "requestedSchema": schema},
        }
        for item in run.waiting[:MAX_FORMS]
        if caller.may(*roles_for(item.kind)) and (schema := _schema_of(item))
    }


def _schema_of(item: Waiting) -> Json | None:
    if item.kind not in ("approval", "question"):
        return None
    if item.schema is None:
        own = _APPROVAL if item.kind == "approval" else _ANSWER
        return {"type": "object", "properties": own, "required": list(own)}
    fields = fields_of(item.schema)
    if not fields or any(field.get("type") not in _PLAIN_TYPES for field in fields.values()):
        return None
    return {"type": "object", "properties": fields, "required": item.schema.get("required", [])}


async def hand_in(context: Context, run: Run, forms: dict[str, Filled]) -> None:
    """An item whose form was dismissed goes on waiting, and one that was decided meanwhile stays as it is."""
    for item in run.waiting:
        if (form := forms.get(item.id)) and form.action != "cancel":
            await answer_as(context, run.thread, item.id, **_decision(item, form))


def _decision(item: Waiting, form: Filled) -> Deciding:
    content = form.content or {}
    if form.action == "decline":
        return {"approve": False}
    if item.schema is not None:
        return {"result": content}
    if item.kind == "approval" and isinstance(content.get("approve"), bool):
        return {"approve": content["approve"]}
    if item.kind == "question" and isinstance(content.get("answer"), str):
        return {"text": content["answer"]}
    raise InvalidError(f"The response to {item.id!r} does not fit its form. The run still waits.")
