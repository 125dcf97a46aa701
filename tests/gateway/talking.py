"""What the gateway's tests say and expect, again and again."""

import json

from prometheus_client.parser import text_string_to_metric_families

STREAM = {"accept": "text/event-stream"}


async def start(http, input="Hi", **fields):
    reply = await http.post("/v1/runs", json={"agent": "support", "input": input, "wait": 30} | fields)
    assert reply.status_code == 200, reply.text
    return reply.json()


def detail(reply, status):
    """What a problem says."""
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json"), reply.text
    assert reply.json()["status"] == status
    return reply.json()["detail"]


async def frames(reply):
    """Each (id, data) of a stream."""
    id = None
    async for line in reply.aiter_lines():
        if line.startswith("id: "):
            id = int(line[4:])
        elif line.startswith("data: "):
            yield id, json.loads(line[6:])
            id = None


async def metric(http, name, **labels):
    families = text_string_to_metric_families((await http.get("/metrics")).text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if sample.labels.items() >= labels.items())


def others_open(http, count):
    """A condition: this many requests are in progress, besides the one that asks."""

    async def holds():
        return await metric(http, "threadline_gateway_open_requests") == count + 1

    return holds


def streams_open(http, count):
    async def holds():
        return await metric(http, "threadline_gateway_open_streams") == count

    return holds
