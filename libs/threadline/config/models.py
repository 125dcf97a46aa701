"""Model strings: `provider.model?option=value`, aliases, and the names that need no provider."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import unquote

from threadline.config.files import suggest
from threadline.config.sections import PASSTHROUGH
from threadline.config.values import typed_params
from threadline.config.well_known import ALIASES, provider_of
from threadline.config.yaml_file import Unquoted
from threadline.errors import SetupError

MAX_MODELS = 16
"""That one string may stand for."""
MAX_ALIAS_DEPTH = 8


class Model(NamedTuple):
    """The built-in model has `passthrough` as both its provider and its model."""

    provider: str
    model: str
    params: dict[str, Any]

    @property
    def name(self) -> str:
        return PASSTHROUGH if self.provider == PASSTHROUGH else f"{self.provider}.{self.model}"


def parse_model(text: str) -> Model:
    """Splits at the first dot or slash, so the model keeps its own. It is empty if `text` has neither."""
    name, params = _without_options(text)
    if name == PASSTHROUGH:
        return Model(PASSTHROUGH, PASSTHROUGH, params)
    provider, *model = re.split("[./]", name, maxsplit=1)
    return Model(provider, "".join(model), params)


@dataclass(frozen=True)
class ModelNames:
    """What a project's model strings may refer to."""

    providers: Collection[str]
    aliases: Collection[str] = ()
    alias: Callable[[str], Sequence[str]] = lambda name: ()
    default_model_of: Callable[[str], str | None] = lambda provider: None

    def resolve(self, text: str) -> list[Model]:
        """The models to try, in order."""
        models = []
        for model in self._expand(text, {}, ()):
            models.append(model)
            if len(models) > MAX_MODELS:
                raise SetupError(f"{text!r} stands for more than {MAX_MODELS} models. Shorten its lists.")
        return models

    def _expand(self, text: str, outer: Mapping[str, Any], via: tuple[str, ...]) -> Iterator[Model]:
        name, own = _without_options(text)
        params = {**own, **outer}
        if name in self.aliases:
            if name in via:
                raise SetupError(f"The aliases {' -> '.join((*via, name))} form a circle. End it with provider.model.")
            if len(via) == MAX_ALIAS_DEPTH:
                raise SetupError(f"The alias {via[0]!r} leads through over {MAX_ALIAS_DEPTH} others. Use fewer.")
            for each in self.alias(name):
                yield from self._expand(each, params, (*via, name))
        else:
            yield self._model(name, params)

    def _model(self, name: str, params: dict[str, Any]) -> Model:
        provider, model, _ = parse_model(name)
        if name == PASSTHROUGH or (provider in self.providers and model):
            return Model(provider, model, params)
        if provider in self.providers and (default := self.default_model_of(provider)):
            model, own = _without_options(default)
            return Model(provider, model, own | params)
        known = ALIASES.get(name, name)
        if maker := provider_of(known):
            return Model(maker, known, params)
        if provider in self.providers:
            raise SetupError(
                f"The model {name!r} is only a provider. Write {provider}.MODEL, or give {provider} a `default_model`."
            )
        mend = suggest(provider, self.providers) if model else suggest(name, [*self.aliases, *ALIASES, PASSTHROUGH])
        if not mend.endswith("?"):
            mend = f"The providers are {', '.join(self.providers)}, and any that you add under `providers`."
        raise SetupError(
            f"The model {name!r} does not begin with a provider, and is not an alias. "
            f"Write provider.model, such as openai.gpt-4.1. {mend}"
        )


def _without_options(text: str) -> tuple[str, dict[str, Any]]:
    name, _, query = (part.strip() for part in text.partition("?"))
    options = {}
    for option in filter(None, query.split("&")):
        key, _, value = (unquote(part.strip()) for part in option.partition("="))
        if not key or not value:
            raise SetupError(f"The options of {name!r} cannot be read. Write {name}?temperature=0&max_tokens=500.")
        options[key] = Unquoted(value)
    try:
        return name, typed_params(options)
    except ValueError as error:
        raise SetupError(f"The options of {name!r} {error}.") from None
