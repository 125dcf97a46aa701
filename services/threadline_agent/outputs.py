"""From a model's answer to a run's typed output, or to what the model must mend."""

from typing import Any

from threadline.boundaries import Boundary
from threadline.core.run_state import RunState
from threadline.core.values import Failure
from threadline.errors import InvalidError


class OutputReader:
    """`output` is an agent's: a JSON Schema, a type that pydantic knows, or None. A run's own schema comes first."""

    def __init__(self, output: Any) -> None:
        self._own = Boundary(output)

    def __call__(self, run: RunState, answer: str) -> Any:
        schema = run.options.output_schema
        boundary = self._own if schema is None else Boundary(schema)
        try:
            return boundary.parse(answer)
        except InvalidError as error:
            return Failure("invalid_output", str(error), True)
        except Exception as error:  # A broken schema, or a user's validator. No other answer would do better.
            return Failure("output_check_failed", f"The output could not be checked: {repr(error)[:500]}.")
