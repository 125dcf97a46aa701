"""Which hosted model a user can call with no set-up."""

from pathlib import Path
from typing import NamedTuple

from threadline.config.variables import look_up
from threadline_llm.presets import PRESETS


class KeyedModel(NamedTuple):
    model: str
    key_variable: str


def keyed_model(folder: Path) -> KeyedModel | None:
    """The usual model of the first provider whose key is in the environment or the folder's .env."""
    for provider, preset in PRESETS.items():
        if preset.key_variable and preset.default_model and look_up(preset.key_variable, folder):
            return KeyedModel(f"{provider}.{preset.default_model}", preset.key_variable)
    return None
