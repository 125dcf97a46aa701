"""Where a provider is and how to sign in, from its preset, its section and the environment."""

import re
from base64 import b64encode
from dataclasses import dataclass, field

import httpx

from threadline.config import CONFIG_FILE, PROVIDERS, Config, ProviderConfig
from threadline.config.redaction import MIN_HIDDEN_CHARACTERS, redact
from threadline.errors import SetupError
from threadline_llm.presets import PRESETS, Preset, make_format
from threadline_llm.wire import Format

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_SECRET_NAME = re.compile("auth|key|token|secret|cookie|pass|sig|code", re.IGNORECASE)


@dataclass(frozen=True)
class Access:
    name: str
    key_source: str
    format: Format
    section: ProviderConfig = field(repr=False)
    url: httpx.URL = field(repr=False)
    headers: httpx.Headers = field(repr=False)
    secrets: frozenset[str] = field(repr=False)

    @property
    def address(self) -> str:
        """Its host and port, which are safe to show."""
        return self.url.netloc.decode()

    def redact(self, text: str) -> str:
        return redact(text, self.secrets)


def place_of(name: str) -> str:
    """Where a provider's section is in the config."""
    return name if name in PROVIDERS else f"providers.{name}"


def access_to(config: Config, name: str) -> Access:
    """Raises `SetupError`."""
    preset = PRESETS.get(name, Preset())
    section = config.provider(name) or ProviderConfig()
    url = _parse(name, section.base_url or _variable(config, preset.url_variable) or preset.base_url)
    key = section.api_key.get_secret_value().strip() if section.api_key else ""
    key_source = f"{place_of(name)}.api_key in {CONFIG_FILE}"
    if not key and preset.key_variable:
        key, key_source = _variable(config, preset.key_variable), preset.key_variable
    # A server that stands in for the vendor's may well need no key.
    if not key and preset.key_variable and str(url).rstrip("/") == preset.base_url:
        raise SetupError(
            f"There is no key for {name}. Set {preset.key_variable} in .env or in the llm service's environment, "
            f"or {name}.api_key in {CONFIG_FILE}."
        )
    if not _fits_a_header(key):
        raise SetupError(f"{key_source} holds a character that no key has. Copy the key again.")

    wire = make_format(name, section)
    extra = _checked(name, section.default_headers)
    headers = httpx.Headers(wire.key_headers(key))
    secrets = [key, url.password]
    if url.userinfo:
        secrets.append(login := b64encode(f"{url.username}:{url.password}".encode()).decode())
        headers["Authorization"] = f"Basic {login}"
    headers.update(extra)
    for label, value in [*extra.items(), *url.params.multi_items()]:
        # Any of them may have come from .env, whatever its name. The last word is what follows a scheme.
        parts = (value, value.rpartition(" ")[2])
        secrets += [part for part in parts if len(part) >= MIN_HIDDEN_CHARACTERS or _SECRET_NAME.search(label)]

    url = wire.url(url.copy_with(userinfo=b"", fragment=None))
    return Access(name, key_source, wire, section, url, headers, frozenset(secrets))


def _variable(config: Config, name: str | None) -> str:
    return (config.variable(name) or "").strip() if name else ""


def _parse(name: str, base_url: str | None) -> httpx.URL:
    try:
        url = httpx.URL(base_url or "")
        if url.scheme in ("http", "https") and url.host:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass  # Its message quotes the address, which may hold a password.
    raise SetupError(
        f"The provider {name} has no usable address. Set {place_of(name)}.base_url in {CONFIG_FILE} to one such as "
        "http://127.0.0.1:8080/v1."
    )


def _checked(name: str, headers: dict[str, str]) -> dict[str, str]:
    stripped = {label: value.strip() for label, value in headers.items()}
    if not all(_HEADER_NAME.fullmatch(label) and _fits_a_header(value) for label, value in stripped.items()):
        raise SetupError(
            f"{place_of(name)}.default_headers in {CONFIG_FILE} has a header that HTTP does not allow. "
            "Write each as one line of ASCII, with no space in its name."
        )
    return stripped


def _fits_a_header(value: str) -> bool:
    return value.isascii() and value.isprintable()
