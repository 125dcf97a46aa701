"""What the registry says of each provider. None is ever withdrawn, since another replica may serve it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from threadline.config import Config
from threadline.config.models import Model
from threadline.errors import SetupError
from threadline.store import Store
from threadline.store.registry import ProviderInfo
from threadline.tasks import persist
from threadline_llm.access import access_to
from threadline_llm.presets import PRESETS, Preset


def entries(config: Config, providers: Sequence[str]) -> list[ProviderInfo]:
    aliases = _resolved(config, _alias_names(config))
    written = _resolved(config, [*config.provider_names, *_model_strings(config)])
    named = [model for models in (*aliases.values(), *written.values()) for model in models]
    return [_entry(config, provider, named, aliases) for provider in providers]


async def register(store: Store, providers: Iterable[ProviderInfo]) -> None:
    """Lasts as long as the store is full or away."""
    for provider in providers:
        await persist(partial(store.registry.register, provider))


def _entry(config: Config, name: str, named: list[Model], aliases: dict[str, list[Model]]) -> ProviderInfo:
    preset = PRESETS.get(name, Preset())
    wire, problem, is_set_up = preset.format, None, name in config.provider_names
    models = {model.model for model in named if model.provider == name}
    try:
        is_set_up |= any(config.variable(each) for each in (preset.key_variable, preset.url_variable) if each)
        if section := config.provider(name):
            is_set_up = True
            wire = section.format or wire
            models.update(section.prices)
        access_to(config, name)
    except SetupError as error:
        problem = str(error)
    own = {
        alias: ", ".join(model.name for model in targets)
        for alias, targets in aliases.items()
        if targets and targets[0].provider == name
    }
    return ProviderInfo(name, wire, tuple(sorted(models)), own, problem, configured=is_set_up or bool(models))


def _resolved(config: Config, texts: Iterable[str]) -> dict[str, list[Model]]:
    """Leaves out what cannot be resolved. A call that names it is told why."""
    found = {}
    for text in texts:
        with suppress(SetupError):
            found[text] = config.resolve_model(text)
    return found


def _alias_names(config: Config) -> list[str]:
    # From the document, since `config.aliases` refuses them all if one has a variable that is unset.
    return list(config.document.data.get("aliases") or ())


def _model_strings(config: Config) -> list[str]:
    texts: list[str | None] = []
    with suppress(SetupError):
        texts.append(config.default_model)
    for name in config.agent_names:
        with suppress(SetupError):  # Its variables may be known only to the agent service.
            texts += config.agent(name).model
    return list(filter(None, texts))
