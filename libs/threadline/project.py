"""A folder's app.py and threadline.yaml, as one checked set of agents."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from threadline.agents import Agent
from threadline.config import CONFIG_FILE, PASSTHROUGH, PROVIDERS, Config, load_config
from threadline.config.app_file import APP_FILE, AppFile
from threadline.errors import SetupError

Blame = Callable[[str, str, str], SetupError]
"""Makes the error for an agent's field, the wrong value in it, and what to say."""


@dataclass(frozen=True)
class Project:
    config: Config
    agents: dict[str, Agent]
    """Each has its `model` set."""


def load_project(folder: Path | str) -> Project:
    config = load_config(folder)
    code = AppFile(config.folder)

    def in_code(agent: str, field: str, value: str, text: str) -> SetupError:
        return code.mistake(agent, value, text)

    def in_config(agent: str, field: str, value: str, text: str) -> SetupError:
        return config.document.mistake(("agents", agent, field), text)

    agents = {
        name: _completed(agent, config, functools.partial(in_code, name)) for name, agent in code.app.agents.items()
    }
    for name in config.agent_names:
        if name in agents:
            raise config.document.mistake(("agents", name), f"{APP_FILE} also has an agent {name!r}. Rename one.")
        agents[name] = _completed(_declared(name, config), config, functools.partial(in_config, name))
    if not agents:
        raise SetupError(
            f"{config.folder} has no agents. Give them to `App(...)` in {APP_FILE} or list them under `agents` in "
            f"{CONFIG_FILE}. In a new folder, `threadline init` writes both files."
        )
    return Project(config, agents)


def model_problem(model: str) -> str | None:
    """What is wrong with the form of a model string. Only its provider knows whether the model exists."""
    provider, _, name = model.partition(".")
    if model == PASSTHROUGH or (provider in PROVIDERS and name):
        return None
    if provider in PROVIDERS:
        return f"The model {model!r} is only a provider. Write {provider}.MODEL, or give {provider} a `default_model`."
    return (
        f"The model {model!r} does not begin with a provider. Write provider.model, such as openai.gpt-4.1. "
        f"The providers are {', '.join(PROVIDERS)}."
    )


def _declared(name: str, config: Config) -> Agent:
    fields = config.agent(name).model_dump()
    try:
        return Agent(name, **fields)
    except SetupError as error:
        raise config.document.mistake(("agents", name), str(error)) from None


def _completed(agent: Agent, config: Config, blame: Blame) -> Agent:
    for server in agent.servers:
        if server not in config.server_names:
            raise blame("servers", server, f"Agent {agent.name!r}: {config.no_such_server(server)}")
    if len(agent.models) > 1:
        return dataclasses.replace(agent, model=[_model(agent, each, config, blame) for each in agent.models])
    return dataclasses.replace(agent, model=_model(agent, next(iter(agent.models), None), config, blame))


def _model(agent: Agent, model: str | None, config: Config, blame: Blame) -> str:
    model = model or config.default_model
    if model is None:
        raise blame(
            "model",
            agent.name,
            f"Agent {agent.name!r} has no model. Give it one, or set `default_model` in {CONFIG_FILE}: "
            f"provider.model, or {PASSTHROUGH} to try it without one.",
        )
    if model in PROVIDERS and (name := config.default_model_of(model)):
        model = f"{model}.{name}"
    if problem := model_problem(model):
        raise blame("model", model, problem) if agent.model else config.document.mistake(("default_model",), problem)
    return model
