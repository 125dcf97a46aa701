"""Tries what a project depends on, with the services' own code and no bus."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial

from threadline.config import PASSTHROUGH, Config
from threadline.core.values import Failure
from threadline.errors import SetupError
from threadline.project import Project
from threadline_cli.checking.findings import Finding, count
from threadline_llm.trial import try_provider
from threadline_tools.trial import try_server

MAX_AT_ONCE = 4

Trial = Callable[[], Awaitable[list[Finding]]]


async def check_project(project: Project) -> AsyncIterator[Finding]:
    """In a fixed order, each as soon as it is known."""
    config = project.config
    yield Finding("ok", "files", f"{count(len(project.agents), 'agent')}, {count(len(config.server_names), 'server')}")
    for warning in config.warnings:
        yield Finding("warning", warning)
    for finding in _missing_skills(project):
        yield finding
    models, unresolved = _models_in_use(project)
    for finding in unresolved:
        yield finding
    for name in config.provider_names:
        if all(provider != name for provider, _ in models):
            yield Finding("skipped", f"provider {name}", "No agent, alias or `default_model` uses it.")
    trials: list[Trial] = [partial(_model, config, provider, model) for provider, model in models]
    trials += [partial(_server, project, name) for name in config.server_names]
    slots = asyncio.Semaphore(MAX_AT_ONCE)

    async def in_turn(trial: Trial) -> list[Finding]:
        async with slots:
            return await trial()

    for task in [asyncio.create_task(in_turn(trial)) for trial in trials]:
        for finding in await task:
            yield finding


def _missing_skills(project: Project) -> Iterator[Finding]:
    for agent in project.agents.values():
        for folder in agent.skills:
            if not (project.config.folder / folder).is_dir():
                yield Finding("failed", f"agent {agent.name}", f"Its skills folder {folder} does not exist. Make it.")


def _models_in_use(project: Project) -> tuple[list[tuple[str, str]], list[Finding]]:
    """Each provider and model once, and the strings that could not be resolved."""
    config = project.config
    texts = [text for agent in project.agents.values() for text in agent.models]
    texts += filter(None, [config.default_model, *config.alias_names])
    models, unresolved = [], []
    for text in dict.fromkeys(texts):
        try:
            models += [(each.provider, each.model) for each in config.resolve_model(text)]
        except SetupError as error:
            unresolved.append(Finding("failed", f"model {text}", str(error)))
    return [model for model in dict.fromkeys(models) if model[0] != PASSTHROUGH], unresolved


async def _model(config: Config, provider: str, model: str) -> list[Finding]:
    failure = await try_provider(config, provider, model)
    subject = f"model {provider}.{model}"
    return [Finding("failed", subject, failure.message) if failure else Finding("ok", subject)]


async def _server(project: Project, name: str) -> list[Finding]:
    subject = f"server {name}"
    tools = await try_server(project.config, name)
    if isinstance(tools, Failure):
        return [Finding("failed", subject, tools.message)]
    # A slip in a pattern is otherwise silent, and in `approval` it lets a tool run unasked.
    patterns = {"its `approval`": project.config.server(name).approval}
    for agent in project.agents.values():
        patterns[f"the tool filter of agent {agent.name}"] = list(agent.tool_filter.get(name, ()))
    return [Finding("ok", subject, count(len(tools), "tool"))] + [
        Finding("warning", subject, f"{pattern!r} in {where} matches none of its tools. Check the name.")
        for where, its_patterns in patterns.items()
        for pattern in its_patterns
        if not any(fnmatchcase(tool.name, pattern) for tool in tools)
    ]
