"""Settings of one process, from `THREADLINE_*` environment variables."""

from pathlib import Path
from typing import Literal, TypeVar

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from threadline.errors import SetupError
from threadline.store.subjects import DEFAULT_NAMESPACE

S = TypeVar("S", bound=BaseSettings)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="THREADLINE_", env_ignore_empty=True)

    nats_url: SecretStr | None = None
    """One server's, or several with commas between them."""
    stream_replicas: int = 1
    """How many NATS servers keep each stream. The agent service raises it for streams that exist. Nothing lowers it."""
    database_url: SecretStr | None = None
    namespace: str = DEFAULT_NAMESPACE
    host: str = "127.0.0.1"
    port: int = Field(default=8700, ge=0, le=65535)
    api_key: SecretStr | None = None
    slots: int = Field(default=2048, ge=1)
    """How much one replica does at once: threads for each agent, model calls, or tool calls."""
    lease_seconds: float = Field(default=5.0, ge=0.5)
    """How long a silent agent worker keeps its threads. Give every worker the same."""
    drain_seconds: float = Field(default=30.0, ge=0)
    retention_days: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """The projector erases finished threads that have been idle for this long."""
    log_level: str = Field(default="info", pattern="(?i)^(debug|info|warning|error)$")
    log_format: Literal["text", "json"] = "text"
    log_dir: Path | None = None
    metrics_host: str = "127.0.0.1"
    metrics_port: int | None = Field(default=None, ge=0, le=65535)
    """The first to try. Without it, a worker counts nothing."""

    @field_validator("stream_replicas")
    @classmethod
    def _has_a_majority(cls, replicas: int) -> int:
        if replicas not in (1, 3, 5):
            raise PydanticCustomError("replicas", "Input should be 1, 3 or 5")
        return replicas

    def require_nats_url(self) -> str:
        if self.nats_url is None:
            raise SetupError("Set THREADLINE_NATS_URL to the NATS server, or let `threadline dev` start one.")
        return self.nats_url.get_secret_value()

    def require_database_url(self) -> str:
        if self.database_url is None:
            raise SetupError("Set THREADLINE_DATABASE_URL to the Postgres database, or let `threadline dev` start one.")
        return self.database_url.get_secret_value()


def load_settings() -> Settings:
    return load(Settings)


def load(kind: type[S]) -> S:
    try:
        return kind()
    except SettingsError as error:
        raise SetupError(f"A THREADLINE_ variable must be JSON, and is not: {error}.") from None
    except ValidationError as error:
        problems = (f"THREADLINE_{str(each['loc'][0]).upper()}: {each['msg']}." for each in error.errors())
        raise SetupError("\n".join(problems)) from None
