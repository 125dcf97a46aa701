"""A project's threadline.yaml, secrets, agent cards and .env."""

from threadline.config.loading import Config, load_config
from threadline.config.models import Model, parse_model
from threadline.config.sections import PASSTHROUGH, PROVIDERS, AgentConfig, Price, ProviderConfig, Root, ServerConfig
from threadline.config.sources import CONFIG_FILE
from threadline.config.variables import read_dotenv

__all__ = [
    "CONFIG_FILE",
    "PASSTHROUGH",
    "PROVIDERS",
    "AgentConfig",
    "Config",
    "Model",
    "Price",
    "ProviderConfig",
    "Root",
    "ServerConfig",
    "load_config",
    "parse_model",
    "read_dotenv",
]
