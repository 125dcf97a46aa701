"""A definition that was given at run time, as an `Agent`.

Whoever gave it need not be the operator, so it is kept from the worker's files, environment and installed code.
"""

from pathlib import Path
from typing import Any, NoReturn

from pydantic import ValidationError

from threadline.agents import Agent
from threadline.config.agents import declared
from threadline.config.document import Document
from threadline.config.problems import explain
from threadline.config.sections import AgentConfig
from threadline.config.variables import substitute
from threadline.errors import SetupError

PLUGINS = ("permissions", "reminder", "model_metrics")
"""Any other is the operator's code, and its options may name a file or a program."""

_NO_FILE = Path("definition")


def build_agent(name: str, definition: dict[str, Any]) -> Agent[Any, Any]:
    """Raises `SetupError`."""
    document = Document(_NO_FILE, "")
    document.data = {"agents": {name: (written := _literal(definition))}}
    try:
        try:
            section = AgentConfig.model_validate(written)
        except ValidationError as error:
            raise explain(document, ("agents", name), error.errors()) from None
        _confine(section)
        return declared(name, section, document)
    except SetupError as error:
        raise SetupError(str(error).replace(str(document.mistake((), "")), "")) from None


def typed_definition(document: Document) -> dict[str, Any]:
    """A file of an agent's keys as JSON. Whether `1.10` is a number depends on its key, so it is validated."""
    try:
        definition = AgentConfig.model_validate(document.data).model_dump(mode="json", exclude_unset=True)
    except ValidationError as error:
        (whole := Document(document.file, "")).merge(document, ("agents", document.file.stem))
        raise explain(whole, ("agents", document.file.stem), error.errors()) from None
    # An empty key counts as left out, so a section that is switched off has to say so.
    return definition | {key: False for key in ("compaction", "memory") if definition.get(key, True) is None}


def _confine(section: AgentConfig) -> None:
    if section.skills:
        raise SetupError("A run-time agent cannot have `skills`, which are the worker's files. Declare it in a file.")
    if others := [name for entry in section.plugins for name in entry if name not in PLUGINS]:
        raise SetupError(f"A run-time agent cannot have the plugin {others[0]!r:.70}, only {', '.join(PLUGINS)}.")
    if private := [name for name in (*section.toolboxes, *section.servers) if "/" in name]:
        raise SetupError(f"The toolbox {private[0]!r:.80} is an agent's own. Name a shared one or an MCP server.")


def _literal(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_literal(item) for item in value]
    return substitute(value, _no_variable) if isinstance(value, str) else value


def _no_variable(name: str) -> NoReturn:
    raise SetupError(f"A run-time agent cannot read the variable {name:.80}. For the text itself, write $${{.")
