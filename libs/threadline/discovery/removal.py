"""What must hold before an agent is deleted, and what goes with it."""

from collections.abc import Mapping
from functools import partial

from threadline.core.values import encode
from threadline.errors import ConflictError
from threadline.store import Store
from threadline.store.journals import Place
from threadline.store.runtime_agents import RuntimeAgent
from threadline.store.schedules import Scheduled, ScheduleDeleted
from threadline.store.subscriptions import Unsubscribed


def check_uncalled(name: str, agents: Mapping[str, RuntimeAgent]) -> None:
    from threadline.config.runtime_agents import build_agent  # It is slow to import.

    for caller, each in agents.items():
        may_name_it = caller != name and encode(name)[1:-1] in encode(each.defined.definition)
        if may_name_it and name in build_agent(caller, each.defined.definition).reaches():
            raise ConflictError(f"The agent {caller!r} calls {name!r}. Change or delete it first.")


async def clear_triggers(store: Store, tenant: str, agent: str) -> None:
    """Its schedules and subscriptions, so that a later agent of its name begins with none."""

    async def unschedule(name: str, entries: Mapping[str, Scheduled], _: Place) -> ScheduleDeleted | None:
        return ScheduleDeleted(name) if name in entries and entries[name].agent == agent else None

    async def unsubscribe(topic: str, entries: Mapping[tuple[str, str], bool], _: Place) -> Unsubscribed | None:
        return Unsubscribed(topic, agent) if (topic, agent) in entries else None

    for name, entry in (await store.schedules.entries(tenant)).items():
        if entry.agent == agent:
            await store.schedules.change(tenant, partial(unschedule, name))
    for topic, subscriber in await store.subscriptions.entries(tenant):
        if subscriber == agent:
            await store.subscriptions.change(tenant, partial(unsubscribe, topic))
