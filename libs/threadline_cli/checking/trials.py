"""Tries what a project depends on, with the services' own code and no bus."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial

from threadline.agents import Agent
from threadline.config import PASSTHROUGH, Config
from threadline.config.files import suggest
from threadline.config.sections import LOCAL_EMBEDDINGS
from threadline.core.values import Failure
from threadline.errors import SetupError
from threadline.project import Project
from threadline_cli.checking.findings import Finding
from threadline_cli.terminal.output import quantity
from threadline_llm.access import access_to
from threadline_llm.trial import try_embedding, try_provider
from threadline_memory.embedders import LocalModel
from threadline_tools.skills import skills_in
from threadline_tools.trial import try_server

MAX_AT_ONCE = 4
EMBEDDING_SECONDS = 300.0
"""A local model may first have to be downloaded."""

Trial = Callable[[], Awaitable[list[Finding]]]


async def check_project(project: Project) -> AsyncIterator[Finding]:
    """In a fixed order, each as soon as it is known."""
    config = project.config
    yield Finding(
        "ok", "files", f"{quantity(len(project.agents), 'agent')}, {quantity(len(config.server_names), 'server')}"
    )
    for warning in project.warnings:
        yield Finding("warning", warning)
    for agent in project.agents.values():
        for finding in (*_skills(agent, config), *_toolboxes(agent, project)):
            yield finding
    models, unresolved = _models_in_use(project)
    for finding in unresolved:
        yield finding
    in_use = {provider for provider, _ in models} | _embedding_providers(config)
    for name in config.provider_names:
        if name not in in_use:
            yield _unused_provider(config, name)
    trials: list[Trial] = [partial(_model, config, provider, model) for provider, model in models]
    trials += [partial(_embedding, config, model) for model in [config.memory.embedding_model] if model]
    trials += [partial(_server, project, name) for name in config.server_names]
    slots = asyncio.Semaphore(MAX_AT_ONCE)

    async def in_turn(trial: Trial) -> list[Finding]:
        async with slots:
            return await trial()

    for task in [asyncio.create_task(in_turn(trial)) for trial in trials]:
        for finding in await task:
            yield finding


def _skills(agent: Agent, config: Config) -> Iterator[Finding]:
    try:
        if skills := skills_in(agent.skills, config.folder):
            yield Finding("ok", f"agent {agent.name}", quantity(len(skills), "skill"))
    except SetupError as error:
        yield Finding("failed", f"agent {agent.name}", str(error))


def _toolboxes(agent: Agent, project: Project) -> Iterator[Finding]:
    """Only warnings, since a name that is not here may be right."""
    known = [*project.toolboxes, *project.config.server_names]
    for name in agent.toolboxes:
        if isinstance(name, str) and name not in known:
            text = f"This project has no toolbox {name!r}, so runs wait until another deployment serves it."
            guess = suggest(name, known)
            yield Finding("warning", f"agent {agent.name}", f"{text} {guess}" if guess.endswith("?") else text)


def _unused_provider(config: Config, name: str) -> Finding:
    """It is not called, but a run may still name it."""
    unused = "No agent, alias or `default_model` uses it"
    try:
        access_to(config, name)
    except SetupError as error:
        return Finding("warning", f"provider {name}", f"{unused}, and a call to it would fail. {error}")
    return Finding("skipped", f"provider {name}", f"{unused}.")


def _models_in_use(project: Project) -> tuple[list[tuple[str, str]], list[Finding]]:
    """Each provider and model once, and the strings that could not be resolved."""
    config = project.config
    texts = [text for agent in project.agents.values() for text in agent.models]
    summarisers = [rules.model for agent in project.agents.values() if (rules := agent.compaction_rules)]
    embedder = (config.memory.embedding_model or "").partition("?")[0]
    aliases = [name for name in config.alias_names if name != embedder]
    texts += filter(None, [*summarisers, config.default_model, *aliases])
    models, unresolved = [], []
    for text in dict.fromkeys(texts):
        try:
            models += [(each.provider, each.model) for each in config.resolve_model(text)]
        except SetupError as error:
            unresolved.append(Finding("failed", f"model {text.partition('?')[0]}", str(error)))
    return [model for model in dict.fromkeys(models) if model[0] != PASSTHROUGH], unresolved


async def _model(config: Config, provider: str, model: str) -> list[Finding]:
    failure = await try_provider(config, provider, model)
    subject = f"model {provider}.{model}"
    return [Finding("failed", subject, failure.message) if failure else Finding("ok", subject)]


def _embedding_providers(config: Config) -> set[str]:
    try:
        return {each.provider for each in config.resolve_model(config.memory.embedding_model or PASSTHROUGH)}
    except SetupError:
        return set()  # It is a local model, or its trial says what is wrong.


async def _embedding(config: Config, model: str) -> list[Finding]:
    subject = f"embedding model {model.partition('?')[0]}"
    try:
        async with asyncio.timeout(EMBEDDING_SECONDS):
            if model.startswith(LOCAL_EMBEDDINGS):
                failure = (await LocalModel(model.removeprefix(LOCAL_EMBEDDINGS), config.folder).embed(["OK"])).error
            else:
                failure = await try_embedding(config, model)
    except SetupError as error:
        return [Finding("failed", subject, str(error))]
    except TimeoutError:
        return [Finding("failed", subject, f"It did not answer in {EMBEDDING_SECONDS:g} s.")]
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
    return [Finding("ok", subject, quantity(len(tools), "tool"))] + [
        Finding("warning", subject, f"{pattern!r} in {where} matches none of its tools. Check the name.")
        for where, its_patterns in patterns.items()
        for pattern in its_patterns
        if not any(fnmatchcase(tool.name, pattern) for tool in tools)
    ]
