"""The whole client: runs, the direct calls that are runs of one step, and the registries."""

import copy
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Unpack

from threadline.client.archives import Archiving
from threadline.client.batches import DEFAULT_CONCURRENCY, Inputs, in_order, with_ids
from threadline.client.directory import (
    ListedProvider,
    ListedToolbox,
    list_providers,
    list_toolboxes,
)
from threadline.client.erasing import Erasing
from threadline.client.forks import Forking
from threadline.client.keys import Keys
from threadline.client.registering import Registering
from threadline.client.requests import Asking, Naming, make_messages
from threadline.client.schedules import Scheduling
from threadline.client.topics import Publishing
from threadline.core.events import Entry, StateChanged
from threadline.core.messages import Message
from threadline.core.options import Complete, SetHistory, UseTool
from threadline.core.patches import patched
from threadline.core.runs import Run
from threadline.core.steps import Fetch
from threadline.core.thread import Thread
from threadline.errors import InvalidError, NotFoundError
from threadline.memory.memories import Memories, one_scope


class Client(Keys, Archiving, Erasing, Forking, Publishing, Scheduling, Registering):
    """A direct call goes through an agent, and reaches only what that agent may use."""

    async def batch(
        self, agent: str, inputs: Inputs, *, concurrency: int = DEFAULT_CONCURRENCY, **arguments: Unpack[Asking]
    ) -> AsyncGenerator[Run, None]:
        """A run for each input, given in order once it ends or needs a person. Inputs are read as there is room.

        `id` names the batch. Under the same name, an input that was sent before gives the same run.
        """
        if arguments.get("thread") is not None:
            raise InvalidError("Each run of a batch has a thread of its own. Leave out `thread`.")

        async def run(item: tuple[str | None, Any]) -> Run:
            asking = arguments.copy()
            asking["id"] = item[0]
            return await self._run(agent, item[1], asking, None)

        async with aclosing(in_order(run, with_ids(agent, arguments.get("id"), inputs), concurrency)) as runs:
            async for each in runs:
                yield each

    async def call_tool(
        self,
        agent: str,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        wait: float | None = None,
        **naming: Unpack[Naming],
    ) -> Run:
        """The output is the tool's text. The conversation is left as it is."""
        return await self._run(agent, dict(arguments or {}), naming, wait, UseTool(tool))

    async def complete(self, agent: str, input: Any, *, wait: float | None = None, **arguments: Unpack[Asking]) -> Run:
        """One answer from the agent's model, which is offered no tools."""
        return await self._run(agent, input, arguments, wait, Complete())

    async def list_prompts(
        self, agent: str, server: str, *, wait: float | None = None, **naming: Unpack[Naming]
    ) -> Run:
        return await self._run(agent, None, naming, wait, Fetch(server, "prompts"))

    async def apply_prompt(
        self,
        agent: str,
        server: str,
        prompt: str,
        arguments: Mapping[str, object] | None = None,
        *,
        wait: float | None = None,
        **naming: Unpack[Naming],
    ) -> Run:
        """Add an MCP prompt's messages to the thread's conversation. They are also the output."""
        as_text = {name: str(value) for name, value in (arguments or {}).items()}
        return await self._run(agent, None, naming, wait, Fetch(server, "prompt", prompt, as_text))

    async def list_resources(
        self, agent: str, server: str, *, wait: float | None = None, **naming: Unpack[Naming]
    ) -> Run:
        return await self._run(agent, None, naming, wait, Fetch(server, "resources"))

    async def read_resource(
        self, agent: str, server: str, uri: str, *, wait: float | None = None, **naming: Unpack[Naming]
    ) -> Run:
        return await self._run(agent, None, naming, wait, Fetch(server, "resource", uri))

    async def history(self, thread: str) -> list[Message]:
        """The conversation so far. Calls whose results are not all in are left out, so that it can be set again."""
        return (await self._fold(thread)).history

    async def state(self, thread: str, at: int | None = None) -> dict[str, Any]:
        """The thread's state now, or just after the event `at`."""
        if at is not None and (type(at) is not int or at < 0):
            raise InvalidError("`at` must be the id of an event, or 0.")
        now = await self._fold(thread)
        if at is None or at == now.position:
            return copy.deepcopy(now.state)
        if at > now.position:
            raise NotFoundError(f"The thread {thread!r} has no event {at}. Its last is {now.position}.")
        state: dict[str, Any] = {}
        async with aclosing(self.events(thread)) as entries:
            async for entry in entries:
                assert isinstance(entry, Entry)
                if entry.id > at:
                    break
                if isinstance(entry.event, StateChanged):
                    state = patched(state, entry.event.patch)
        return state

    async def _fold(self, thread: str) -> Thread:
        """It is the cache's too, so it is to be read at once, and never changed."""
        log, address = self.store.log, self._address(thread)
        if (head := await log.head(address)) is None:
            raise NotFoundError(f"There is no thread {thread!r}.")
        log.cache.keep(fold := await log.load(address, head))
        return fold.thread

    async def set_history(
        self,
        agent: str,
        messages: Sequence[Message | Mapping[str, Any]],
        *,
        wait: float | None = None,
        **naming: Unpack[Naming],
    ) -> Run:
        """Replace the thread's conversation, once the runs ahead of this one have ended."""
        return await self._run(agent, None, naming, wait, SetHistory(make_messages(messages)))

    def memory(self, *, thread: str | None = None, user: str | None = None, agent: str | None = None) -> Memories:
        """The memories of one thread, user or agent in this client's tenant."""
        return Memories(self.store, self.tenant, *one_scope(thread, user, agent))

    async def tools(self) -> list[ListedToolbox]:
        return await list_toolboxes(self.store)

    async def models(self) -> list[ListedProvider]:
        return await list_providers(self.store)
