"""Publishing to topics, and subscribing agents to them."""

from collections.abc import Mapping
from contextlib import aclosing, suppress
from typing import Any, TypedDict, Unpack

import msgspec

from threadline.boundaries import ANYTHING
from threadline.client.runs import Runs, run_checked
from threadline.core.commands import Start
from threadline.core.events import RunQueued
from threadline.core.runs import Run
from threadline.core.values import as_json, check_name, digest
from threadline.discovery.capabilities import check_dotted
from threadline.errors import ConflictError, NotFoundError
from threadline.store.journals import Place
from threadline.store.registry import PUBLISH
from threadline.store.subscriptions import Subscribed, Unsubscribed
from threadline.topics import audience
from threadline.topics.audience import MAX_AUDIENCE, Channel, Publication, Subscription

MAX_SUBSCRIPTIONS = 10_000
"""That one tenant makes at run time."""


class Sending(TypedDict, total=False):
    id: str | None
    user: str | None
    metadata: Mapping[str, Any] | None
    timeout: float | None


class Publishing(Runs):
    async def publish(self, topic: str, message: Any, *, wait: float | None = 0, **sending: Unpack[Sending]) -> Run:
        """Start one run of each subscriber. Gives the run that is their parent, whose output says how each ended.

        A repeat with the same `id` gives the same run.
        """
        return await self._send("topic", topic, message, wait, sending)

    async def broadcast(
        self, capability: str, message: Any, *, wait: float | None = 0, **sending: Unpack[Sending]
    ) -> Run:
        """As `publish`, to every agent with a capability."""
        return await self._send("capability", capability, message, wait, sending)

    async def subscriptions(self, topic: str | None = None) -> list[Subscription]:
        return [each for each in await audience.subscriptions(self.store, self.tenant) if topic in (None, each.topic)]

    async def subscribe(self, topic: str, agent: str) -> Subscription:
        """The agent gets what is published from now on."""
        is_declared = await self._declares(topic, agent)

        async def decide(entries: Mapping[tuple[str, str], bool], _: Place) -> Subscribed | None:
            if entries.get((topic, agent), is_declared):
                return None
            if len(entries) >= MAX_SUBSCRIPTIONS or len(await self.subscriptions(topic)) >= MAX_AUDIENCE:
                raise ConflictError(
                    f"The limit is {MAX_AUDIENCE} subscriptions to a topic and {MAX_SUBSCRIPTIONS} in all. Remove one."
                )
            return Subscribed(topic, agent)

        await self.store.subscriptions.change(self.tenant, decide)
        return Subscription(topic, agent, is_declared)

    async def unsubscribe(self, topic: str, agent: str) -> bool:
        """Says whether it was subscribed. It still gets what was published before."""
        is_declared, found = await self._declares(topic, agent), False

        async def decide(entries: Mapping[tuple[str, str], bool], _: Place) -> Unsubscribed | None:
            nonlocal found
            found = entries.get((topic, agent), is_declared)
            return Unsubscribed(topic, agent, is_declared) if found else None

        await self.store.subscriptions.change(self.tenant, decide)
        return found

    async def _declares(self, topic: str, agent: str) -> bool:
        check_dotted("topic", topic)
        check_name("agent name", agent)
        for info in await self.store.registry.agents(self.tenant):
            if info.name == agent:
                return topic in info.topics
        raise NotFoundError(await self.store.registry.explain_unknown(agent, self.tenant))

    async def _send(self, channel: Channel, name: str, message: Any, wait: float | None, sending: Sending) -> Run:
        check_dotted(channel, name)
        message, is_new = ANYTHING.dump("message", message), sending.get("id") is None
        id = f"run-{self.store.bus.unique()}" if is_new else sending["id"]
        check_name("run id", id or "")
        thread = f"publish-{digest((channel, name, id))[:20]}"

        async def send(names: tuple[str, ...]) -> Run:
            audience.check_size(publication := Publication(channel, name, message, names))
            metadata = audience.passed_on(sending.get("metadata") or {}, publication)
            given: Sending = {**sending, "id": id, "metadata": metadata}
            return await run_checked(self, PUBLISH, as_json(publication), thread=thread, wait=wait, **given)

        # The audience is part of the run's input, so a repeat takes the first one's, whoever has subscribed since.
        if (names := None if is_new else await self._first_audience(thread)) is not None:
            return await send(names)
        try:
            return await send(await audience.audience(self.store, self.tenant, channel, name))
        except ConflictError:
            if (names := await self._first_audience(thread)) is None:
                raise
            return await send(names)

    async def _first_audience(self, thread: str) -> tuple[str, ...] | None:
        """The inbox is read first, since a command leaves it only after it is in the log."""
        pending = [each.command async for each in self.store.inbox.pending(self._address(thread), PUBLISH, 0)]
        inputs = [command.input for command in pending if isinstance(command, Start)]
        with suppress(NotFoundError):
            async with aclosing(self.events(thread)) as entries:
                async for entry in entries:
                    if isinstance(event := getattr(entry, "event", None), RunQueued):
                        inputs = [event.input]
                        break
        return msgspec.convert(inputs[0], Publication).audience if inputs else None
