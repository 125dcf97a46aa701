"""What OpenAI's two formats share: the address, the key, and how a failed call is told."""

import re

import httpx

from threadline.core.messages import Prompt
from threadline_llm.presets import Dialect, Schemas
from threadline_llm.wire import params

_BEFORE_SCHEMAS = re.compile(r"gpt-3|gpt-4($|-)|chatgpt")


class OpenAIFormat:
    path: str

    def __init__(self, provider: str, dialect: Dialect) -> None:
        self._provider = provider
        self._dialect = dialect
        self._call_id = re.compile(dialect.call_id)

    def url(self, base: httpx.URL) -> httpx.URL:
        root, version = base.path.rstrip("/").removesuffix(self.path), self._dialect.api_version
        if self._dialect.is_azure and root in ("", "/openai"):
            root = "/openai/v1"
        if self._dialect.is_azure and root.endswith("/openai/v1") and version != "preview":
            version = None  # Dated versions belong to the older addresses, which name a deployment.
        url = base.copy_with(path=root + self.path)
        return url.copy_set_param("api-version", version) if version else url

    def key_headers(self, key: str) -> dict[str, str]:
        if not key:
            return {}
        # The older addresses of Azure take a key only under the second name.
        return {"Authorization": f"Bearer {key}"} | ({"api-key": key} if self._dialect.is_azure else {})

    def reply_limit(self, prompt: Prompt, model: str) -> float | None:
        return params.reply_limit(prompt, model)

    def _schemas(self, model: str) -> Schemas:
        return "never" if _BEFORE_SCHEMAS.match(model) else self._dialect.schemas


def as_failure(text: str) -> str:
    """Neither format has a field that marks a result as a failure."""
    return text if text.startswith("Error") else f"Error: {text}"
