"""Agent cards: one agent in a file, as YAML or as Markdown with YAML front matter."""

import re
from pathlib import Path

from threadline.config.document import Document
from threadline.config.fast_agent import translate_card, translate_type
from threadline.config.files import decode, mistake, read_bytes, suggest
from threadline.config.front_matter import split_front_matter
from threadline.config.sources import AGENT_TYPES, MARKDOWN, MAX_CARDS, UNSUPPORTED_TYPES, WORKFLOW_TYPES, card_files
from threadline.config.team_keys import PATTERN_KEYS

_HISTORY = re.compile(r"^\s*---(?:USER|ASSISTANT|RESOURCE)\s*$", re.MULTILINE)
_PLACEHOLDER = re.compile(r"\{\{(?P<name>\w{1,30})(?::[^{}\n]{0,500})?\}\}")


def add_cards(config: Document, folder: Path) -> None:
    """Each becomes a section under `agents`, whose mistakes are still placed in the card."""
    files = card_files(folder)
    if len(files) > MAX_CARDS:
        raise mistake(folder, None, f"It has more than the limit of {MAX_CARDS} agent cards. Split the project.")
    for file in files:
        card = _read(file)
        if card is None:
            config.warn((file, None), "It does not begin with `---` and front matter, so it is not read as an agent.")
        elif not card.data and file.suffix.lower() not in MARKDOWN:
            config.warn((file, None), "It is empty, so it is not read as an agent.")
        elif (kind := _type_of(card)) in UNSUPPORTED_TYPES:
            skipped = f"Cards of type {kind!r} are not supported, so this one is skipped."
            config.warn(card.origin(("type",)), skipped)
        else:
            _add(config, card, kind)


def _read(file: Path) -> Document | None:
    text = decode(file, read_bytes(file) or b"")
    if file.suffix.lower() not in MARKDOWN:
        return Document(file, text)
    if (front := split_front_matter(text)) is None:
        return None
    if front.body is None:
        raise mistake(file, front.line, "The front matter that begins here never ends. Put a line of `---` after it.")
    card = Document(file, front.header)
    if history := _HISTORY.search(front.body):
        line = front.body_line + front.body.count("\n", 0, history.end())
        raise mistake(file, line, "A card cannot hold a conversation. Keep only the instruction.")
    if body := front.body.strip().removeprefix("---SYSTEM").strip():
        if card.get(("instruction",)):
            raise card.mistake(("instruction",), "The text below the front matter is the instruction too. Keep one.")
        # The body is prose, in which `${` is not a variable.
        card.put(("instruction",), body.replace("${", "$${"), (file, front.body_line))
    return card


def _type_of(card: Document) -> str:
    kind = str(card.get(("type",)) or "agent").strip().lower()
    if kind not in (*AGENT_TYPES, *WORKFLOW_TYPES, *PATTERN_KEYS):
        raise card.mistake(("type",), f"This is not a type of card. {suggest(kind, ('agent', *PATTERN_KEYS))}")
    return kind


def _add(config: Document, card: Document, kind: str) -> None:
    written = card.get(("name",)) or card.file.stem
    if not isinstance(written, str):
        raise card.mistake(("name",), "name must be text.")
    place = ("agents", written.strip().replace(" ", "_"))
    if not isinstance(config.get(("agents",)), dict | None):
        raise config.mistake(("agents",), "agents must be a section, with each agent under its name.")
    if config.has(place):
        raise card.mistake(("name",), f"{config.origin(place)[0].name} also has an agent {place[1]!r}. Rename one.")
    for key in ("name", "schema_version"):
        card.pop((key,))
    config.merge(card, place)
    translate_card(config, place)
    translate_type(config, place, kind)
    instruction = (*place, "instruction")
    for name in dict.fromkeys(_PLACEHOLDER.findall(str(config.get(instruction)))):
        if name != "agents" or not config.get((*place, "agents")):
            config.warn(
                config.origin(instruction), f"{{{{{name}}}}} is not supported, so the model sees it as written."
            )
