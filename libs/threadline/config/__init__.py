"""A project's threadline.yaml and .env."""

from threadline.config.loading import CONFIG_FILE, Config, load_config
from threadline.config.sections import PASSTHROUGH, PROVIDERS, AgentConfig, ProviderConfig, ServerConfig
from threadline.config.variables import read_dotenv

__all__ = [
    "CONFIG_FILE",
    "PASSTHROUGH",
    "PROVIDERS",
    "AgentConfig",
    "Config",
    "ProviderConfig",
    "ServerConfig",
    "load_config",
    "read_dotenv",
]
