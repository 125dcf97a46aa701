"""Joins a folder's config, secrets and agent cards into one checked document."""

from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from threadline.config import fast_agent
from threadline.config.cards import add_cards
from threadline.config.document import Document
from threadline.config.files import suggest
from threadline.config.problems import explain, is_unsupported
from threadline.config.sections import ConfigFile
from threadline.config.sources import CONFIG_FILE, config_files, is_fast_agents, is_secrets, refuse_misnamed
from threadline.config.variables import REFERENCE

_SERVERS = ("mcp", "servers")


def assemble(folder: Path) -> Document:
    refuse_misnamed(folder)
    files = config_files(folder)
    document = Document(next((file for file in reversed(files) if not is_secrets(file)), folder / CONFIG_FILE), "")
    for file in files:
        layer = Document(file)
        # Before the merge, so that a later file wins whichever name each uses.
        fast_agent.translate(layer)
        document.merge(layer)
    add_cards(document, folder)
    _skip_secrets_of_no_server(document)
    _validate(document)
    if any(map(is_fast_agents, files)):
        fast_agent.assume_its_defaults(document)
    return document


def _skip_secrets_of_no_server(document: Document) -> None:
    """A secrets file often outlives a server, or is shared by several projects."""
    names = document.keys(_SERVERS)
    for name in names:
        place = (*_SERVERS, name)
        if is_secrets(document.origin(place)[0]) and not {"command", "url", "target"} & set(document.keys(place)):
            guess = suggest(name, set(names) - {name})
            text = f"The config has no server {name!r}, so these secrets are ignored."
            document.warn(document.origin(place), f"{text} {guess}" if guess.endswith("?") else text)
            document.pop(place)


def _validate(document: Document) -> None:
    unknown = [error["loc"] for error in _errors(document) if error["type"] == "extra_forbidden"]
    for place in sorted(unknown, key=document.origin):
        if is_unsupported(document, place):
            is_provider = len(place) == 1 and place[0] in fast_agent.OTHER_PROVIDERS.split()
            document.ignore(place, " To use it, add it under `providers` with its `base_url`." if is_provider else "")
    # Again, since a section is checked as a whole only once each of its keys is right.
    if errors := _errors(document):
        raise explain(document, (), errors)


def _errors(document: Document) -> list[ErrorDetails]:
    try:
        ConfigFile.model_validate(document.data)
    except ValidationError as error:
        return [each for each in error.errors() if not _awaits_a_variable(each)]
    return []


def _awaits_a_variable(error: ErrorDetails) -> bool:
    """Whether the value is text that may be right once its variables are resolved."""
    is_about_text = error["type"].endswith("_parsing") or error["type"] in ("value_error", "literal_error")
    # A server's `target` decides what its other keys may be.
    text = error["input"].get("target") if isinstance(error["input"], dict) else error["input"]
    return is_about_text and isinstance(text, str) and REFERENCE.search(text) is not None
