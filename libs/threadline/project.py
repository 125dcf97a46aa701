"""A folder's app.py and config, as one checked set of agents."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from threadline.agents import Agent
from threadline.config import CONFIG_FILE, PASSTHROUGH, PROVIDERS, AgentConfig, Config, load_config
from threadline.config.agents import declared
from threadline.config.app_file import APP_FILE, AppFile
from threadline.config.links import asks_a_model, flaws_in, place_of
from threadline.config.models import ModelNames
from threadline.config.values import typed_params
from threadline.errors import SetupError
from threadline.guard_names import unmatched_guards
from threadline.toolboxes import Toolbox

Blame = Callable[[str, str, str], SetupError]
"""Makes the error for an agent's field, the wrong value in it, and what to say."""


@dataclass(frozen=True)
class Project:
    config: Config
    agents: dict[str, Agent]
    toolboxes: dict[str, Toolbox]

    @property
    def warnings(self) -> list[str]:
        return [*self.config.warnings, *unmatched_guards(self.agents.values())]


def load_project(folder: Path | str) -> Project:
    """Each of its agents has its `model` set."""
    return _load(load_config(folder), Config.agent, with_models, linked=True)


def load_outline(folder: Path | str) -> Project:
    """For drawing its agents, which then need no models."""
    return _load(load_config(folder), Config.agent, lambda agent, config, blame: agent, linked=True)


def load_tools(folder: Path | str) -> Project:
    """For the tools service, which needs neither models nor instructions, nor the variables in them."""
    return _load(load_config(folder), Config.tools_of, lambda agent, config, blame: agent)


def _load(
    config: Config,
    section: Callable[[Config, str], AgentConfig],
    complete: Callable[[Agent, Config, Blame], Agent],
    *,
    linked: bool = False,
) -> Project:
    code = AppFile(config.folder)

    def in_code(agent: str, field: str, value: str, text: str) -> SetupError:
        return code.mistake(agent, value, text)

    def in_config(agent: str, field: str, value: str, text: str) -> SetupError:
        return config.document.mistake(("agents", agent, field), text)

    def checked(agent: Agent, blame: Blame) -> Agent:
        for server in agent.servers:
            if server not in config.server_names:
                raise blame("servers", server, f"Agent {agent.name!r}: {config.no_such_server(server)}")
        # Only a toolbox that is held as an object can have its tools' `when` applied.
        held = [code.app.toolboxes.get(each, each) if isinstance(each, str) else each for each in agent.toolboxes]
        if held != list(agent.toolboxes):
            agent = dataclasses.replace(agent, toolboxes=held)
        return complete(agent, config, blame)

    agents = {name: checked(agent, functools.partial(in_code, name)) for name, agent in code.app.agents.items()}
    for name in config.agent_names:
        if name in agents:
            raise config.document.mistake(("agents", name), f"{APP_FILE} also has an agent {name!r}. Rename one.")
        agent = declared(name, section(config, name), config.document)
        agents[name] = checked(agent, functools.partial(in_config, name))
    if linked and (flaw := next(flaws_in(agents, config.external_agents), None)):
        if flaw.agent in code.app.agents:
            raise code.mistake(flaw.agent, flaw.name, flaw.text)
        raise config.document.mistake(place_of(flaw, config.document), flaw.text)
    toolboxes = code.app.toolboxes
    for name in config.server_names:
        if name in toolboxes:
            raise config.document.mistake(("mcp", "servers", name), f"{APP_FILE} has a toolbox {name!r}. Rename one.")
    if not (agents or toolboxes or config.server_names or config.provider_names):
        raise SetupError(
            f"{config.folder} has no agents. Give them to `App(...)` in {APP_FILE} or list them under `agents` in "
            f"{CONFIG_FILE}. In a new folder, `threadline init` writes both files."
        )
    return Project(config, agents, toolboxes)


def model_problem(model: str) -> str | None:
    """What is wrong with a model string where there is no config. Only its provider knows whether the model exists."""
    try:
        ModelNames(PROVIDERS).resolve(model)
    except SetupError as error:
        return str(error)
    return None


def with_models(agent: Agent, config: Config, blame: Blame) -> Agent:
    try:
        typed_params(dict(agent.params))
    except ValueError as error:
        raise blame("params", agent.name, f"Agent {agent.name!r}: params {error}.") from None
    if (rules := agent.compaction_rules) and rules.model and (problem := config.model_problem(rules.model)):
        raise blame("compaction", rules.model, problem)
    if not (agent.needs_model or agent.models or config.default_model or asks_a_model(agent)):
        return agent
    if len(agent.models) > 1:
        return dataclasses.replace(agent, model=[_model(agent, each, config, blame) for each in agent.models])
    return dataclasses.replace(agent, model=_model(agent, next(iter(agent.models), None), config, blame))


def _model(agent: Agent, model: str | None, config: Config, blame: Blame) -> str:
    model = model or config.default_model
    if model is None:
        raise blame(
            "model",
            agent.name,
            f"Agent {agent.name!r} has no model. Give it one, or set `default_model` in {config.document.file.name}: "
            f"provider.model, or {PASSTHROUGH} to try it without one.",
        )
    if problem := config.model_problem(model):
        raise blame("model", model, problem) if agent.model else config.document.mistake(("default_model",), problem)
    return model
