"""Today's agents, cut off from the world."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from threadline.bus.memory import MemoryBus
from threadline.bus.memory_server import MemoryServer
from threadline.core import events as ev
from threadline.core.loop.definition import Definition
from threadline.core.run_state import RunState, Step
from threadline.core.steps import Result
from threadline.core.thread import Thread
from threadline.core.values import Failure
from threadline.errors import SetupError
from threadline.past.recording import Recording
from threadline.replaying import REPLAYING, Replaying, reach_out
from threadline.resources import Opened, Openers, Resources
from threadline.store import Store
from threadline.store.registry import AgentInfo
from threadline_agent.built_in import WORKFLOWS
from threadline_agent.definitions import define
from threadline_agent.team import AnyAgent, Team


class _Closed(Opened):
    def __getitem__(self, name: str) -> Any:
        reach_out("resources")

    def get(self, name: str, default: Any = None) -> Any:
        reach_out("resources")


class _NoResources(Resources):
    def of(self, openers: Openers) -> Opened:
        return _Closed(dict.fromkeys(openers))


class Stage:
    def __init__(self, agents: Mapping[str, AnyAgent], store: Store, recorded_hooks: bool) -> None:
        self._agents = {**agents, **{each.name: each for each in WORKFLOWS}}
        self._own = list(agents)
        self._store = store
        self._recorded_hooks = recorded_hooks
        self._others: dict[str, AgentInfo] = {}
        self._unknown = {each for agent in agents.values() for each in agent.agents if isinstance(each, str)}
        self._unknown -= agents.keys()
        self._define()

    @classmethod
    async def open(cls, agents: Mapping[str, AnyAgent], *, recorded_hooks: bool = False) -> Self:
        return cls(agents, Store(await MemoryBus.connect(MemoryServer())), recorded_hooks)

    def has(self, agent: str) -> bool:
        return agent in self._agents

    def definition(self, agent: str | None, recording: Recording | None = None) -> Definition:
        if agent not in self._team.definitions:
            known = ", ".join(self._own) or "none"
            raise SetupError(f"This app has no agent {agent!r} to replay. It has: {known}. Name its folder with --dir.")
        if recording is not None and self._unknown:
            self._learn(recording)
        return self._team.definitions[agent]

    async def consult(self, agent: Definition, thread: Thread, run: RunState, step: Step) -> Result | Failure | None:
        """None if the record must say what the hooks decide."""
        replaying, work = REPLAYING.get(), agent.speaker(thread).work
        assert replaying is not None and work is not None
        if self._recorded_hooks:
            return None
        replaying.has_reached_out = False
        ruling = await work(thread, run, step)
        return None if replaying.has_reached_out else ruling

    def _define(self) -> None:
        self._team = team = Team(self._agents, self._others)
        # With no threads, a plain function runs where it is called, and so does a debugger.
        team.definitions |= {
            name: define(agent, team, self._store, None, _NoResources()) for name, agent in self._agents.items()
        }

    def _learn(self, recording: Recording) -> None:
        """An agent of another app is described to a model as it was in the record."""
        prompts = [each.prompt for c in recording.commits for each in c.events if isinstance(each, ev.PromptSet)]
        described = {
            tool.name: AgentInfo(tool.name, tool.description, input_schema=_input_of(tool.parameters))
            for prompt in reversed(prompts)
            for tool in prompt.tools
            if tool.name in self._unknown
        }
        if any(self._others.get(name) != info for name, info in described.items()):
            self._others |= described
            self._define()


def _input_of(parameters: dict[str, Any]) -> dict[str, Any]:
    shared = {"$defs": parameters["$defs"]} if "$defs" in parameters else {}
    return {**parameters.get("properties", {}).get("input", {}), **shared}


@contextmanager
def against(replaying: Replaying) -> Iterator[None]:
    token = REPLAYING.set(replaying)
    try:
        yield
    finally:
        REPLAYING.reset(token)
