"""From what a test names, a folder or objects, to a set of agents."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from threadline.agents import Agent
from threadline.app import App
from threadline.config import CONFIG_FILE, Config
from threadline.config.document import Document
from threadline.errors import SetupError
from threadline.project import Project, load_project
from threadline.toolboxes import Toolbox

Member = App | Agent[Any, Any] | Toolbox | str | os.PathLike[str]

PLACEHOLDER_MODEL = "generic.scripted"


def project_of(members: Sequence[Member]) -> Project:
    """Agents that are given as objects have no config, and so no default model."""
    objects: list[Agent[Any, Any] | Toolbox] = []
    for member in members:
        if isinstance(member, str | os.PathLike):
            if len(members) > 1:
                raise SetupError("A project's folder is the whole app. Give it alone.")
            return load_project(Path(member))
        objects += [*member.agents.values(), *member.toolboxes.values()] if isinstance(member, App) else [member]
    if not (app := App(*objects)).agents:
        raise SetupError("There is no agent to test. Give an App, some agents, or a project's folder.")
    return Project(Config(Path.cwd(), Document(Path(CONFIG_FILE), "")), app.agents, app.toolboxes)


def with_default_model(project: Project, model: str) -> Project:
    agents = {
        name: agent if agent.models else dataclasses.replace(agent, model=model)
        for name, agent in project.agents.items()
    }
    return dataclasses.replace(project, agents=agents)
