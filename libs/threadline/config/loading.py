"""The whole file is checked when it is loaded, but a section's variables are resolved only when it is asked for."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from threadline.config.document import Document, Place
from threadline.config.files import mistake, suggest
from threadline.config.problems import dotted, explain
from threadline.config.sections import PROVIDERS, AgentConfig, ConfigFile, ProviderConfig, Section, ServerConfig
from threadline.config.variables import REFERENCE, UnsetVariableError, look_up, substitute
from threadline.errors import SetupError

CONFIG_FILE = "threadline.yaml"

S = TypeVar("S", bound=Section)


class Config:
    """threadline.yaml. Any method may raise `SetupError`, for a variable that is unset or of the wrong type."""

    def __init__(self, folder: Path, document: Document) -> None:
        self.folder = folder
        self.document = document

    @property
    def default_model(self) -> str | None:
        return self._text("default_model")

    @property
    def provider_names(self) -> list[str]:
        """The providers that have a section."""
        return [name for name in self.document.data if name in PROVIDERS and self._written(name)]

    @property
    def server_names(self) -> list[str]:
        return list(self._written("mcp", "servers") or ())

    @property
    def agent_names(self) -> list[str]:
        return list(self._written("agents") or ())

    def provider(self, name: str) -> ProviderConfig | None:
        return self._section(ProviderConfig, name) if name in self.provider_names else None

    def default_model_of(self, provider: str) -> str | None:
        """Leaves the rest of the provider's section, with its key, unresolved."""
        return self._text(provider, "default_model")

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

    def variable(self, name: str) -> str | None:
        """From the environment, else from the folder's .env."""
        return look_up(name, self.folder)

    def no_such_server(self, name: str) -> str:
        mend = suggest(name, self.server_names) if self.server_names else "Add it there."
        return f"There is no server {name!r} under `mcp.servers` in {CONFIG_FILE}. {mend}"

    def _written(self, *place: str) -> Any:
        value: Any = self.document.data
        for key in place:
            value = value.get(key) if value else None
        return value

    def _text(self, *place: str) -> str | None:
        return str(self._resolved(self._written(*place), place) or "").strip() or None

    def _section(self, kind: type[S], *place: str) -> S:
        try:
            return kind.model_validate(self._resolved(self._written(*place), place))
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
    file = folder / CONFIG_FILE
    if not file.exists():
        for misnamed in (file.with_suffix(".yml"), file.with_suffix(".yaml.txt")):
            if misnamed.exists():
                raise mistake(misnamed, None, f"Threadline reads only {CONFIG_FILE}. Rename it.")
    document = Document(file)
    try:
        ConfigFile.model_validate(document.data)
    except ValidationError as error:
        if errors := [each for each in error.errors() if not _awaits_a_variable(each)]:
            raise explain(document, (), errors) from None
    return Config(folder, document)


def _awaits_a_variable(error: ErrorDetails) -> bool:
    """Whether the value is text that may be right once its variables are resolved."""
    is_about_text = error["type"].endswith("_parsing") or error["type"] == "value_error"
    return is_about_text and isinstance(error["input"], str) and REFERENCE.search(error["input"]) is not None
