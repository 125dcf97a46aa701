"""From a model's answer to a run's typed output, or to what the model must mend."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import msgspec
import pydantic

from threadline.core.run_state import RunState
from threadline.core.values import Failure, check_depth
from threadline.errors import InvalidError
from threadline.outputs import schema_validator

MAX_FLAWS = 10
MAX_FLAW_CHARACTERS = 300

_FENCE = re.compile(r"^```[a-z]*\s*$(.*?)^```", re.DOTALL | re.MULTILINE)


class OutputReader:
    """`output` is an agent's: a JSON Schema, a type that pydantic knows, or None. A run's own schema comes first."""

    def __init__(self, output: Any) -> None:
        self._output = output

    def __call__(self, run: RunState, answer: str) -> Any:
        fenced = None if answer.lstrip().startswith(("{", "[", '"')) else _FENCE.search(answer)
        text = fenced[1] if fenced else answer
        try:
            value = msgspec.json.decode(text)
            check_depth("answer", value)
        except (msgspec.DecodeError, InvalidError, RecursionError) as error:
            return Failure("invalid_output", f"The answer is not usable JSON: {str(error).rstrip('.')}.", True)
        schema = self._output if run.options.output_schema is None else run.options.output_schema
        try:
            if not isinstance(schema, Mapping):
                return msgspec.json.decode(self._adapter.dump_json(self._adapter.validate_json(text), by_alias=True))
            flaws = [
                (error.absolute_path, error.message)
                for error in islice(schema_validator(schema).iter_errors(value), MAX_FLAWS)
            ]
            return _misfit(flaws) if flaws else value
        except pydantic.ValidationError as error:
            return _misfit((each["loc"], each["msg"]) for each in error.errors()[:MAX_FLAWS])
        except Exception as error:  # A broken schema, or a user's validator. No other answer would do better.
            return Failure("output_check_failed", f"The output could not be checked: {repr(error)[:500]}.")

    @cached_property
    def _adapter(self) -> pydantic.TypeAdapter[Any]:
        return pydantic.TypeAdapter(self._output)


def _misfit(flaws: Iterable[tuple[Iterable[object], str]]) -> Failure:
    lines = (f"- {'.'.join(map(str, path)) or 'the answer'}: {text}"[:MAX_FLAW_CHARACTERS] for path, text in flaws)
    return Failure("invalid_output", "\n".join(["The answer does not fit the schema:", *lines]), True)
