"""From a model's name to the provider that serves it. A provider's keys are read when it is first called."""

import re
from base64 import b64encode
from dataclasses import dataclass, field

import httpx

from threadline.config import CONFIG_FILE, Config, ProviderConfig
from threadline.errors import SetupError
from threadline_llm.endpoint import Endpoint
from threadline_llm.presets import PRESETS, Preset
from threadline_llm.redaction import Redactor
from threadline_llm.retries import Patience
from threadline_llm.wire import Format
from threadline_llm.wire.chat import ChatCompletions

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SECRET_NAME = re.compile("auth|key|token|secret|cookie|pass|sig|code", re.IGNORECASE)
_LONGEST_PLAIN_VALUE = 15
"""A longer value of a header or a query is taken for a secret, whatever its name."""


@dataclass(frozen=True)
class Provider:
    name: str
    address: str
    """Its host and port, which are safe to show."""
    key_source: str
    default_model: str | None
    format: Format
    endpoint: Endpoint = field(repr=False)
    redact: Redactor = field(repr=False)


class Providers:
    def __init__(self, config: Config, patience: Patience) -> None:
        self._config = config
        self._patience = patience
        self._open: dict[str, Provider] = {}

    @property
    def names(self) -> list[str]:
        return sorted({*PRESETS, *self._config.provider_names})

    def find(self, model: str) -> tuple[Provider, str]:
        """The provider, and its own name for the model. Raises `SetupError`."""
        name, _, model_name = model.partition(".")
        if name not in self._open:
            if name not in self.names:
                raise SetupError(
                    f"The model {model!r} names no known provider. Write it as provider.model, with one of: "
                    f"{', '.join(self.names)}. For any other server, set generic.base_url in {CONFIG_FILE}."
                )
            self._open[name] = self._set_up(name)
        provider = self._open[name]
        if chosen := model_name or provider.default_model:
            return provider, chosen
        raise SetupError(f"{model!r} names no model. Write {name}.MODEL, or set {name}.default_model in {CONFIG_FILE}.")

    async def close(self) -> None:
        for provider in self._open.values():
            await provider.endpoint.close()

    def _set_up(self, name: str) -> Provider:
        preset = PRESETS.get(name, Preset())
        section = self._config.provider(name) or ProviderConfig()
        url = _parse(name, section.base_url or self._variable(preset.url_variable) or preset.base_url)
        key = section.api_key.get_secret_value().strip() if section.api_key else ""
        key_source = f"{name}.api_key in {CONFIG_FILE}"
        if not key and preset.key_variable:
            key, key_source = self._variable(preset.key_variable), preset.key_variable
        # A server that stands in for the vendor's may well need no key.
        if not key and preset.key_variable and str(url).rstrip("/") == preset.base_url:
            raise SetupError(
                f"There is no key for {name}. Set {preset.key_variable} in .env or in the llm service's environment, "
                f"or {name}.api_key in {CONFIG_FILE}."
            )
        if not _fits_a_header(key):
            raise SetupError(f"{key_source} holds a character that no key has. Copy the key again.")

        wire = ChatCompletions(name, preset.dialect)
        extra = _checked(name, section.default_headers)
        headers = httpx.Headers(wire.key_headers(key) if key else {})
        secrets = [key, url.password]
        if url.userinfo:
            secrets.append(login := b64encode(f"{url.username}:{url.password}".encode()).decode())
            headers["Authorization"] = f"Basic {login}"
        headers.update(extra)
        for label, value in [*extra.items(), *url.params.multi_items()]:
            if _SECRET_NAME.search(label) or len(value) > _LONGEST_PLAIN_VALUE:
                secrets += [value, value.rpartition(" ")[2]]

        path = url.path.rstrip("/").removesuffix(wire.path) + wire.path
        endpoint = Endpoint(url.copy_with(path=path, userinfo=b"", fragment=None), headers, self._patience)
        default_model = section.default_model or preset.default_model
        return Provider(name, url.netloc.decode(), key_source, default_model, wire, endpoint, Redactor(secrets))

    def _variable(self, name: str | None) -> str:
        return (self._config.variable(name) or "").strip() if name else ""


def _parse(name: str, base_url: str | None) -> httpx.URL:
    try:
        url = httpx.URL(base_url or "")
        if url.scheme in ("http", "https") and url.host:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass  # Its message quotes the address, which may hold a password.
    raise SetupError(
        f"The provider {name} has no usable address. Set {name}.base_url in {CONFIG_FILE} to one such as "
        "http://127.0.0.1:8080/v1."
    )


def _checked(name: str, headers: dict[str, str]) -> dict[str, str]:
    stripped = {label: value.strip() for label, value in headers.items()}
    if not all(_HEADER_NAME.fullmatch(label) and _fits_a_header(value) for label, value in stripped.items()):
        raise SetupError(
            f"{name}.default_headers in {CONFIG_FILE} has a header that HTTP does not allow. "
            "Write each as one line of ASCII, with no space in its name."
        )
    return stripped


def _fits_a_header(value: str) -> bool:
    return value.isascii() and value.isprintable()
