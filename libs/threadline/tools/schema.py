"""A tool's arguments: the JSON Schema that a model is shown, and the validation that holds it to that."""

from collections.abc import Iterable, Mapping, Sequence
from inspect import Parameter
from itertools import islice
from typing import Annotated, Any

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from threadline.core.values import encode
from threadline.errors import InvalidError

MAX_PROBLEMS = 10
"""How many faults in one call's arguments the model is told of."""

MAX_PROBLEM_CHARACTERS = 300

_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False)


class Schema:
    def __init__(self, parameters: Sequence[Parameter], docstring: str) -> None:
        self.description, notes = _read(docstring)
        # Fields go by position, since pydantic reserves names that a parameter may well have, such as `json`.
        self._fields = {f"p{index}": parameter for index, parameter in enumerate(parameters)}
        try:
            self._model, self.parameters = _compile(self._fields)
        except (PydanticUserError, TypeError, NameError):
            for field, parameter in self._fields.items():
                _blame(field, parameter)
            raise
        for name, schema in self.parameters["properties"].items():
            if note := notes.get(name):
                schema.setdefault("description", note)

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The value of every parameter, as the type that it declares."""
        try:
            # As JSON, so that a strict model still takes a date from a string.
            values = vars(self._model.model_validate_json(encode(arguments)))
        except ValidationError as error:
            raise refusal((each["loc"], each["msg"]) for each in error.errors()) from None
        if unknown := arguments.keys() & self._fields.keys() - self.parameters["properties"].keys():
            raise refusal(((name,), "Extra inputs are not permitted") for name in sorted(unknown))
        return {parameter.name: values[field] for field, parameter in self._fields.items()}


def refusal(problems: Iterable[tuple[Iterable[str | int], str]]) -> InvalidError:
    """Tells a model what is wrong with its arguments. Each problem is a path into them and a reason."""
    lines = (
        f"- {'.'.join(map(str, path)) or 'arguments'}: {reason}"[:MAX_PROBLEM_CHARACTERS]
        for path, reason in islice(problems, MAX_PROBLEMS)
    )
    return InvalidError("\n".join(["The tool did not run. Correct these arguments and call it again:", *lines]))


class _Untitled(GenerateJsonSchema):
    """Titles repeat the names beside them, and would be paid for in every model call."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def _compile(fields: Mapping[str, Parameter]) -> tuple[type[BaseModel], dict[str, Any]]:
    definitions: dict[str, Any] = {
        field: (
            Annotated[Any if each.annotation is Parameter.empty else each.annotation, Field(alias=each.name)],
            ... if each.default is Parameter.empty else each.default,
        )
        for field, each in fields.items()
    }
    model = create_model("Arguments", __config__=_CONFIG, **definitions)
    schema = model.model_json_schema(schema_generator=_Untitled)
    for definition in (schema, *schema.get("$defs", {}).values()):
        definition.pop("title", None)
    return model, schema


def _blame(field: str, parameter: Parameter) -> None:
    """Raises if this parameter alone cannot be described."""
    try:
        _compile({field: parameter})
    except (PydanticUserError, TypeError, NameError) as error:
        reason = str(error).splitlines()[0].split(". ")[0].rstrip(".")
        raise InvalidError(
            f"a model cannot write {parameter.name!r} as JSON ({reason}). "
            "Use str, numbers, lists, dicts, enums, dataclasses or pydantic models."
        ) from None


def _read(docstring: str) -> tuple[str, dict[str, str | None]]:
    """What a docstring says of the function, and of each parameter."""
    try:
        parsed = docstring_parser.parse(docstring)
    except (docstring_parser.ParseError, IndexError):
        return docstring, {}
    returns = parsed.returns.description if parsed.returns else None
    paragraphs = ((parsed.description or "").strip(), returns and f"Returns: {returns}")
    return "\n\n".join(filter(None, paragraphs)), {each.arg_name: each.description for each in parsed.params}
