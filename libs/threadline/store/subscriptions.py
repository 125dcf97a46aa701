"""The events that change a tenant's subscriptions. They overrule what agents declare."""

from threadline.core.values import Record

Subscriptions = dict[tuple[str, str], bool]
"""For a topic and an agent, whether the agent is subscribed."""


class Subscribed(Record, frozen=True, tag="subscription.added"):
    topic: str
    agent: str


class Unsubscribed(Record, frozen=True, tag="subscription.removed"):
    topic: str
    agent: str
    declared: bool = False
    """Whether the agent declares it, so that the removal has to be remembered."""


SubscriptionEvent = Subscribed | Unsubscribed


def apply(entries: Subscriptions, event: SubscriptionEvent) -> None:
    if isinstance(event, Unsubscribed) and not event.declared:
        entries.pop((event.topic, event.agent), None)
    else:
        entries[event.topic, event.agent] = isinstance(event, Subscribed)
