"""The whole file is checked when it is loaded, but a section's variables are resolved only when it is asked for."""

import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from threadline.config.assembly import assemble
from threadline.config.document import Document, Place
from threadline.config.files import mistake, suggest
from threadline.config.models import Model, ModelNames
from threadline.config.problems import dotted, explain
from threadline.config.section import Section
from threadline.config.sections import (
    LOCAL_EMBEDDINGS,
    PASSTHROUGH,
    PROVIDERS,
    AgentConfig,
    MemoryConfig,
    ProviderConfig,
    ServerConfig,
)
from threadline.config.variables import REFERENCE, UnsetVariableError, look_up, substitute
from threadline.errors import SetupError

S = TypeVar("S", bound=Section)


class Config:
    """A folder's settings. Any method may raise `SetupError`, for a variable that is unset or of the wrong type."""

    def __init__(self, folder: Path, document: Document) -> None:
        self.folder = folder
        self.document = document

    @property
    def warnings(self) -> list[str]:
        """What was ignored. Loading prints nothing, since every service loads the same files."""
        return self.document.warnings

    @property
    def default_model(self) -> str | None:
        return self._text("default_model")

    @property
    def memory(self) -> MemoryConfig:
        return self._section(MemoryConfig, "memory")

    @property
    def provider_names(self) -> list[str]:
        """The providers that have a section: built-in ones, then the user's own."""
        built_in = [name for name in self.document.data if name in PROVIDERS and self._written(name)]
        return [*built_in, *(self._written("providers") or ())]

    @property
    def aliases(self) -> dict[str, tuple[str, ...]]:
        """The user's own, each with the model strings that it gives. Those may be aliases too."""
        return {name: self._alias(name) for name in self.alias_names}

    @property
    def alias_names(self) -> list[str]:
        return self.document.keys(("aliases",))

    @property
    def server_names(self) -> list[str]:
        return list(self._written("mcp", "servers") or ())

    @property
    def agent_names(self) -> list[str]:
        return list(self._written("agents") or ())

    @property
    def external_agents(self) -> list[str]:
        place = ("external_agents",)
        return list(map(str, _listed(self._resolved(self._written(*place) or [], place))))

    def provider(self, name: str) -> ProviderConfig | None:
        """`responses` is OpenAI's other API, so it is reached as `openai` is unless it has an address or a key."""
        own = self._section(ProviderConfig, *_place_of(name)) if name in self.provider_names else None
        if name != "responses" or (own and (own.base_url or own.api_key)) or not (openai := self.provider("openai")):
            return own
        own = own or ProviderConfig()
        headers = openai.default_headers | own.default_headers
        return own.model_copy(
            update={"base_url": openai.base_url, "api_key": openai.api_key, "default_headers": headers}
        )

    def default_model_of(self, provider: str) -> str | None:
        """Leaves the rest of the provider's section, with its key, unresolved."""
        return self._text(*_place_of(provider), "default_model")

    def resolve_model(self, text: str) -> list[Model]:
        """The models that `text` stands for, in the order to try them. Its options are over an alias's own."""
        return ModelNames(self._providers(), self.alias_names, self._alias, self.default_model_of).resolve(text)

    def model_problem(self, text: str) -> str | None:
        """What `resolve_model` would refuse, as far as can be told without the variables that only llm has."""

        def alias(name: str) -> list[str]:
            written = _listed(self._written("aliases", name))
            return [PASSTHROUGH if REFERENCE.search(each) else each for each in written]

        def default_model_of(provider: str) -> str | None:
            return REFERENCE.sub("0", self._written(*_place_of(provider), "default_model") or "")

        try:
            ModelNames(self._providers(), self.alias_names, alias, default_model_of).resolve(text)
        except SetupError as error:
            return str(error)
        return None

    def server(self, name: str) -> ServerConfig:
        """Its `cwd`, if it has one, is absolute."""
        if name not in self.server_names:
            raise mistake(self.document.file, None, self.no_such_server(name))
        server = self._section(ServerConfig, "mcp", "servers", name)
        if server.cwd is None:
            return server
        return server.model_copy(update={"cwd": str(self.folder / Path(server.cwd).expanduser())})

    def agent(self, name: str) -> AgentConfig:
        return self._section(AgentConfig, "agents", name)

    def tools_of(self, agent: str) -> AgentConfig:
        """Only the keys that say where its tools come from, so the others' variables need not be set."""
        return self._section(
            AgentConfig, "agents", agent, only=("servers", "toolboxes", "tool_filter", "skills", "memory")
        )

    def variable(self, name: str) -> str | None:
        """From the environment, else from the folder's .env."""
        return look_up(name, self.folder)

    def no_such_server(self, name: str) -> str:
        mend = suggest(name, self.server_names) if self.server_names else "Add it there."
        return f"There is no server {name!r} under `mcp.servers` in {self.document.file.name}. {mend}"

    def _providers(self) -> list[str]:
        return list(dict.fromkeys([*PROVIDERS, *self.provider_names]))

    def _alias(self, name: str) -> tuple[str, ...]:
        return tuple(map(str, _listed(self._resolved(self._written("aliases", name), ("aliases", name)))))

    def _written(self, *place: str) -> Any:
        return self.document.get(place)

    def _text(self, *place: str) -> str | None:
        return str(self._resolved(self._written(*place), place) or "").strip() or None

    def _section(self, kind: type[S], *place: str, only: tuple[str, ...] = ()) -> S:
        written = {key: self._written(*place, key) for key in only or self.document.keys(place)}
        try:
            return kind.model_validate(self._resolved(written, place))
        except ValidationError as error:
            raise explain(self.document, place, error.errors()) from None

    def _resolved(self, value: Any, place: Place) -> Any:
        if isinstance(value, dict):
            return {key: self._resolved(item, (*place, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._resolved(item, (*place, index)) for index, item in enumerate(value)]
        if value is None:
            return None
        try:
            return type(value)(substitute(value, self.variable))
        except UnsetVariableError as error:
            name = error.args[0]
            raise self.document.mistake(
                place,
                f"{dotted(place)} needs the variable {name}, which is not set. "
                f"Set it in the environment or in .env, or give a default: ${{{name}:value}}.",
            ) from None


def load_config(folder: Path | str) -> Config:
    """A folder with no threadline.yaml has an empty config."""
    folder = Path(folder).resolve()
    if not folder.is_dir():
        raise SetupError(f"{folder} is not a folder. Name the one with your app, or make one with `threadline init`.")
    config = Config(folder, assemble(folder))
    _check_names(config)
    return config


def _check_names(config: Config) -> None:
    document = config.document
    for name in document.data.get("providers") or ():
        if name in (*PROVIDERS, PASSTHROUGH):
            raise document.mistake(
                ("providers", name), f"{name!r} is built in. Move it to the top level, or rename it."
            )
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            raise document.mistake(("providers", name), "Name a provider with up to 64 letters, digits and '_-'.")
    embedding = str(document.get(("memory", "embedding_model")) or PASSTHROUGH)
    is_judged_elsewhere = embedding.startswith(LOCAL_EMBEDDINGS) or REFERENCE.search(embedding)
    if not is_judged_elsewhere and (problem := config.model_problem(embedding)):
        raise document.mistake(("memory", "embedding_model"), problem)
    for name in config.alias_names:
        if not document.get(("aliases", name)):
            raise document.mistake(("aliases", name), "An alias needs a model. Give it one.")
    for name in config.alias_names:
        if problem := config.model_problem(name):
            raise document.mistake(("aliases", name), problem)


def _place_of(provider: str) -> tuple[str, ...]:
    return (provider,) if provider in PROVIDERS else ("providers", provider)


def _listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value
