"""Words what pydantic found wrong in a section, by line. No value is quoted, since any may be a secret."""

import difflib
import re
from typing import Any, get_args

from pydantic_core import ErrorDetails

from threadline.config.document import Document, Place
from threadline.config.fast_agent import CARD_KEYS, TRANSLATED, UNSUPPORTED
from threadline.config.files import suggest
from threadline.config.section import Section
from threadline.config.sections import AgentConfig, ConfigFile, McpConfig, ProviderConfig, ServerConfig
from threadline.config.sources import CONFIG_FILE, is_fast_agents, is_secrets
from threadline.errors import MISSPELT_LIKENESS, SetupError

MAX_PROBLEMS = 10

# A slip such as a missing space after the colon makes a secret part of a key, so only what looks like a key is shown.
_KEY = re.compile(r"[A-Za-z_ -]{1,30}\d{0,2}")
_HOMES: dict[type[Section], str] = {
    ConfigFile: "at the top level",
    McpConfig: "under `mcp`",
    ProviderConfig: "under a provider, such as `openai`",
    ServerConfig: "under a server's name in `mcp.servers`",
    AgentConfig: "under an agent's name in `agents`",
}
_SECTION = "must be a section: indented `key: value` lines, each with a space after its colon"
# By the first word of pydantic's error type.
_MUST = {
    "string": "must be text. Put it in quotes if it holds ': ' or begins with a bracket",
    "int": "must be a whole number",
    "float": "must be a number, such as 30 or 0.5",
    "finite": "must be a number, such as 30 or 0.5",
    "bool": "must be true or false",
    "list": "must be a list, such as [one, two]",
    "dict": _SECTION,
    "model": _SECTION,
    "missing": "is missing. Add it",
}


def explain(document: Document, section: Place, errors: list[ErrorDetails]) -> SetupError:
    misspelt_in = {error["loc"][:-1] for error in errors if error["type"] == "extra_forbidden"}
    problems = [
        ((*section, *error["loc"]), error)
        for error in errors
        # A required key that is misspelt is one mistake, not two.
        if not (error["type"] == "missing" and error["loc"][:-1] in misspelt_in)
    ]
    problems.sort(key=lambda problem: document.origin(problem[0]))
    lines = [
        str(document.mistake(place, _describe(document, place, error))) for place, error in problems[:MAX_PROBLEMS]
    ]
    if len(problems) > MAX_PROBLEMS:
        lines.append(f"There are {len(problems) - MAX_PROBLEMS} more.")
    return SetupError("\n".join(lines))


def is_unsupported(document: Document, place: Place) -> bool:
    """Whether an unknown key is one of fast-agent's, rather than a mistake."""
    key = str(place[-1])
    if key in UNSUPPORTED.get(_section_at(place[:-1]), ()):
        return True
    # Its other releases have other keys.
    is_in_its_file = is_fast_agents(document.origin(place)[0])
    return is_in_its_file and bool(_KEY.fullmatch(key)) and not _misspelt(document, place) and not _homes_of(key)


def dotted(place: Place) -> str:
    """As in `mcp.servers.time.args[0]`."""
    parts = (f"[{part}]" if isinstance(part, int) else "." + re.split("[:=]", part)[0] for part in place)
    return "".join(parts).removeprefix(".")


def _describe(document: Document, place: Place, error: ErrorDetails) -> str:
    if error["type"] == "extra_forbidden":
        return _unknown_key(document, place)
    must = _MUST.get(error["type"].split("_")[0])
    return f"{dotted(place)} {must or error['msg'].replace('Input should', 'must').removeprefix('Value error, ')}."


def _unknown_key(document: Document, place: Place) -> str:
    key = str(place[-1])
    if not _KEY.fullmatch(key):
        return "This is not a known key. Write `key: value`, with a space after the colon."
    where = f" in {dotted(place[:-1])}" if place[:-1] else ""
    homes = _homes_of(key)
    mend = suggest(key, _misspelt(document, place) or _keys_of(_section_at(place[:-1])))
    if homes and not mend.endswith("?"):
        mend = f"It belongs {homes[0]}: check its indentation."
    return f"{key!r} is not a known key{where}. {mend}"


def _keys_of(section: type[Section]) -> list[str]:
    return [field.alias or name for name, field in section.model_fields.items()]


def _homes_of(key: str) -> list[str]:
    return [home for section, home in _HOMES.items() if key in section.model_fields]


def _misspelt(document: Document, place: Place) -> list[str]:
    """The key that was surely meant, if there is one."""
    section, file = _section_at(place[:-1]), document.origin(place)[0]
    known = [*_keys_of(section), *TRANSLATED.get(section, ()), *UNSUPPORTED.get(section, ())]
    if not (file.name == CONFIG_FILE or is_fast_agents(file) or is_secrets(file)):
        known += CARD_KEYS
    others = [key for key in known if key != place[-1]]
    return difflib.get_close_matches(str(place[-1]).lower(), others, n=1, cutoff=MISSPELT_LIKENESS)


def _section_at(place: Place) -> type[Section]:
    kind: Any = ConfigFile
    for key in place:
        is_section = isinstance(kind, type) and issubclass(kind, Section)
        kind = kind.model_fields[key].annotation if is_section else get_args(kind)[-1]
        if type(None) in get_args(kind):
            kind = get_args(kind)[0]
    assert issubclass(kind, Section)
    return kind  # type: ignore[no-any-return]
