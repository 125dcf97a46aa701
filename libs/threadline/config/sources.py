"""Which of a folder's files make up its config."""

import re
from pathlib import Path

from threadline.config.files import beginning, mistake
from threadline.config.front_matter import split_front_matter

CONFIG_FILE = "threadline.yaml"
SECRETS_FILE = "threadline.secrets.yaml"
FAST_AGENT_HOME = ".fast-agent"
CARDS_FOLDER = "agent-cards"
MAX_CARDS = 500

FAST_AGENT_CONFIGS = ("fast-agent.yaml", "fast-agent.config.yaml", "fastagent.config.yaml")
FAST_AGENT_SECRETS = ("fast-agent.secrets.yaml", "fastagent.secrets.yaml")
MARKDOWN = (".md", ".markdown")
AGENT_TYPES = ("agent", "smart")
UNSUPPORTED_TYPES = ("maker", "a2a")
WORKFLOW_TYPES = (
    *("chain", "parallel", "router", "orchestrator", "iterative_planner", "evaluator_optimizer", *UNSUPPORTED_TYPES),
)

_CARD_TYPE = re.compile(rf"""^["']?type["']? *:\s*["']?(?:{"|".join(AGENT_TYPES + WORKFLOW_TYPES)})\b""", re.I | re.M)


def config_files(folder: Path) -> list[Path]:
    """Each is merged over those before it. Of fast-agent's, the one that it would prefer counts."""
    homes = (folder / FAST_AGENT_HOME, folder)
    choices = [
        [home / name for home in homes for name in FAST_AGENT_CONFIGS],
        [home / name for home in homes for name in FAST_AGENT_SECRETS],
        [folder / CONFIG_FILE],
        [folder / SECRETS_FILE],
    ]
    return [file for files in choices if (file := next(filter(Path.exists, files), None))]


def card_files(folder: Path) -> list[Path]:
    """All in the cards' own folders. Beside the config, where other documents live too, those that give a `type`."""
    filed = [*_documents(folder / FAST_AGENT_HOME / CARDS_FOLDER), *_documents(folder / CARDS_FOLDER)]
    return [*filed, *filter(_says_it_is_a_card, _documents(folder))]


def is_fast_agents(file: Path) -> bool:
    return file.name in FAST_AGENT_CONFIGS + FAST_AGENT_SECRETS


def is_secrets(file: Path) -> bool:
    return file.name in (SECRETS_FILE, *FAST_AGENT_SECRETS)


def refuse_misnamed(folder: Path) -> None:
    for file in (folder / CONFIG_FILE, folder / SECRETS_FILE):
        for misnamed in (file.with_suffix(".yml"), file.with_suffix(".yaml.txt")):
            if misnamed.exists() and not file.exists():
                raise mistake(misnamed, None, f"Threadline reads only {file.name}. Rename it.")


def _documents(folder: Path) -> list[Path]:
    taken = {CONFIG_FILE, SECRETS_FILE, *FAST_AGENT_CONFIGS, *FAST_AGENT_SECRETS, "README.md", "SKILL.md"}
    named = (file for file in folder.glob("[!.]*") if file.suffix.lower() in (*MARKDOWN, ".yaml", ".yml"))
    return sorted(file for file in named if file.name not in taken and file.is_file())


def _says_it_is_a_card(file: Path) -> bool:
    text = beginning(file)
    if file.suffix.lower() in MARKDOWN:
        text = front.header if (front := split_front_matter(text)) else ""
    return _CARD_TYPE.search(text) is not None
