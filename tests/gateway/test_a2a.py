import uuid
from contextlib import aclosing

import httpx
import pytest
from a2a import types as a2a
from a2a.client import A2ACardResolver, A2AClientError, ClientConfig, create_client
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict, ParseDict

from tests.gateway.talking import frames, others_open
from tests.support.waiting import until
from threadline.store.registry import AgentInfo

State = a2a.TaskState


@pytest.fixture
def peer(exits):
    async def peer(gateway, path="/a2a/support", key="none", **options):
        own = httpx.AsyncClient(headers={"authorization": f"Bearer {key}"}, timeout=60, trust_env=False)
        config = ClientConfig(httpx_client=await exits.enter_async_context(own), **options)
        return await create_client(f"{gateway.base_url}{path}", config)

    return peer


def message(*parts, task=None, **fields):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    own = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts} | ({"taskId": task.id} if task else {})
    return ParseDict({"message": own | fields}, a2a.SendMessageRequest())


async def gathered(events):
    """The task, as a client would put it together."""
    task = a2a.Task()
    async for event in events:
        if event.HasField("task"):
            task.CopyFrom(event.task)
        elif event.HasField("status_update"):
            task.status.CopyFrom(event.status_update.status)
        elif event.artifact_update.append:
            task.artifacts[0].parts.extend(event.artifact_update.artifact.parts)
        else:
            del task.artifacts[:]
            task.artifacts.append(event.artifact_update.artifact)
    return task


def send(client, *parts, **fields):
    return gathered(client.send_message(message(*parts, **fields)))


def output(task):
    assert task.status.state == State.TASK_STATE_COMPLETED
    return "".join(part.text for part in task.artifacts[0].parts)


def question(task):
    assert task.status.state == State.TASK_STATE_INPUT_REQUIRED
    return task.status.message.parts[0].text


def decision(task, **fields):
    (item,) = MessageToDict(task.status.message.parts[1].data)["waiting"]
    return {"data": {"waiting": item["id"], **fields}}


async def test_cards_describe_each_agent_and_the_gateway(store, http, key):
    assert (await http.get("/.well-known/agent-card.json")).status_code == 404
    await store.registry.register(AgentInfo("front desk", "Greets.", version="2", output_schema={"type": "object"}))
    only = await A2ACardResolver(http, str(http.base_url)).get_agent_card()
    assert (only.name, only.version, only.default_output_modes) == ("front desk", "2", ["application/json"])
    assert only.supported_interfaces[0].url == f"{http.base_url}/a2a/front%20desk"
    assert only == await A2ACardResolver(http, only.supported_interfaces[0].url).get_agent_card()

    await store.registry.register(AgentInfo("support"))
    headers = {"authorization": f"Bearer {await key('run')}", "x-forwarded-proto": "https"}
    card = ParseDict((await http.get("/.well-known/agent-card.json", headers=headers)).json(), a2a.AgentCard())
    assert [skill.id for skill in card.skills] == ["front desk", "support"]
    assert card.supported_interfaces[0].url.startswith("https://")
    assert card.security_schemes["bearer"].http_auth_security_scheme.scheme == "Bearer"


@pytest.mark.parametrize("streaming", [True, False])
async def test_a_message_is_a_task_and_a_context_is_a_thread(system, shop, http, peer, streaming):
    client = await peer(http, streaming=streaming)
    first = await send(client, "Tip well", messageId="m")
    repeat = await send(client, "Tip well", messageId="m")
    assert (output(first), output(repeat), repeat.id, shop.paid) == (*["Heard: Tipped well"] * 2, first.id, ["tip"])

    await send(client, "Look", {"raw": "iVBORw==", "mediaType": "image/png"}, contextId=first.context_id)
    assert "Tip well" in str(sent := system.provider.requests[-1]) and "image/png;base64,iVBORw==" in str(sent)
    assert output(await client.get_task(a2a.GetTaskRequest(id=first.id))) == output(first)

    failed = await send(client, "Tip badly")
    assert failed.status.state == State.TASK_STATE_FAILED and "The model broke" in failed.status.message.parts[0].text
    billed = await send(
        await peer(http, "/a2a/bill", streaming=streaming), {"data": {"lines": [{"item": "a", "count": 2}]}}
    )
    assert MessageToDict(billed.artifacts[0].parts[0].data)["total"] == 2


async def test_the_gateways_own_card_leads_to_any_agent(shop, http, peer):
    client = await peer(http, "")
    with pytest.raises(errors.InvalidParamsError, match="Name an agent"):
        await send(client, "Hi")
    first = await send(client, "Hi", metadata={"agent": "front desk"})
    assert output(await send(client, "Again", contextId=first.context_id)) == "You said: Again"
    with pytest.raises(errors.TaskNotFoundError):
        await (await peer(http)).get_task(a2a.GetTaskRequest(id=first.id))


async def test_every_event_is_strictly_the_protocols(shop, http):
    params = MessageToDict(message("Tip well"))
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": params}
    async with http.stream("POST", "/a2a/support", json=body, headers={"a2a-version": "1.0"}) as reply:
        events = [ParseDict(data["result"], a2a.StreamResponse()) async for _, data in frames(reply)]

    assert events[0].HasField("task") and events[-2].artifact_update.last_chunk
    states = [each.status_update.status.state for each in events if each.HasField("status_update")]
    assert states == [State.TASK_STATE_WORKING, State.TASK_STATE_WORKING, State.TASK_STATE_COMPLETED]


async def test_a_client_that_leaves_subscribes_through_another_gateway(system, shop, open_gateway, peer):
    one, two = await open_gateway(), await open_gateway()
    async with aclosing((client := await peer(one)).send_message(message("Slow"))) as events:
        async for event in events:
            if event.HasField("artifact_update"):
                break
    assert event.artifact_update.artifact.parts[0].text == "First "
    await until(others_open(one, 0))

    subscription = a2a.SubscribeToTaskRequest(id=event.artifact_update.task_id)
    cut, events = client.subscribe(subscription), (await peer(two)).subscribe(subscription)
    for each in (cut, events):
        assert (await anext(each)).task.status.state == State.TASK_STATE_WORKING
    await one.stop_gateway()
    with pytest.raises(errors.InternalError, match="SubscribeToTask"):
        await gathered(cut)
    shop.go_on.set()
    assert (output(await gathered(events)), len(system.provider.requests)) == ("First and last.", 1)
    with pytest.raises(errors.UnsupportedOperationError):
        await gathered((await peer(two)).subscribe(subscription))


@pytest.mark.parametrize("streaming", [True, False])
async def test_input_required_is_answered_once_however_often_it_is_sent(shop, http, peer, streaming):
    client = await peer(http, streaming=streaming)
    task = await send(client, "Ask")
    assert question(task) == "Which colour?"
    for _ in range(2):
        assert question(await send(client, "Red", task=task, messageId="m")) == "Which size?"
    assert output(done := await send(client, "Large", task=task)) == "Heard: Large" and done.id == task.id
    with pytest.raises(errors.UnsupportedOperationError, match="completed"):
        await send(client, "More", task=task)

    courier = await peer(http, "/a2a/deliver", streaming=streaming)
    form = await send(courier, "Tea")
    assert output(await send(courier, {"data": {"street": "Elm", "floor": 2}}, task=form)) == "Tea to Elm, floor 2"


async def test_only_a_decision_from_an_approver_approves(system, shop, http, peer, key):
    chatter, approver = await peer(http, key=await key("run")), await peer(http, key=await key("approve"))
    task, another = await send(chatter, "Refund"), await send(chatter, "Hi")
    assert "May support call refund?" in question(task)
    with pytest.raises(A2AClientError, match="403"):
        await send(chatter, decision(task, approve=True), task=task)
    with pytest.raises(A2AClientError, match="403"):
        await send(approver, "Hi")
    for part, target in [("Yes", task), (decision(task, approve="yes"), task), (decision(task, approve=True), another)]:
        with pytest.raises(errors.InvalidParamsError):
            await send(approver, part, task=target)
    assert shop.paid == []

    watching = chatter.subscribe(a2a.SubscribeToTaskRequest(id=task.id))
    assert question((await anext(watching)).task) == question(task)
    assert output(await send(approver, decision(task, approve=True), task=task)) == "Heard: Paid"
    assert (output(await gathered(watching)), shop.paid) == ("Heard: Paid", [17])
    assert "by='key-2'" in str(await system.events(task.context_id))


async def test_a_task_can_be_left_running_and_cancelled(shop, http, peer):
    client = await peer(http, streaming=False, polling=True)
    task = await send(client, "Slow")
    assert task.status.state in (State.TASK_STATE_SUBMITTED, State.TASK_STATE_WORKING)
    for _ in range(2):
        assert (await client.cancel_task(a2a.CancelTaskRequest(id=task.id))).status.state == State.TASK_STATE_CANCELED
    with pytest.raises(errors.TaskNotCancelableError):
        await client.cancel_task(a2a.CancelTaskRequest(id=(await send(await peer(http), "Hi")).id))


async def test_tasks_are_listed_by_last_change_and_only_to_their_tenant(
    system, shop, open_gateway, start_projector, database_url, peer, key
):
    await start_projector()
    http = await open_gateway(database_url=database_url)
    client = await peer(http, key=(secret := await key("run", "read")))
    asked, done, waits = await send(client, "Ask"), await send(client, "Hi"), await send(client, "Refund")
    await send(await peer(http, "/a2a/deliver", key=secret), "Tea")
    await system.client.set_history("support", [])
    await send(client, "Blue", task=asked)

    async def listed(client=client, **search):
        return await client.list_tasks(ParseDict(search, a2a.ListTasksRequest()))

    async def ids(**search):
        return [task.id for task in (await listed(**search)).tasks]

    page = await listed(pageSize=2)
    assert ([task.id for task in page.tasks], page.total_size) == ([asked.id, waits.id], 3)
    assert not page.tasks[0].artifacts
    last = await listed(pageSize=2, pageToken=page.next_page_token, includeArtifacts=True)
    assert ([output(task) for task in last.tasks], last.next_page_token) == (["You said: Hi"], "")
    assert await ids(status="TASK_STATE_INPUT_REQUIRED") == [waits.id]
    assert await ids(contextId=done.context_id) == [done.id]
    assert await ids(statusTimestampAfter=page.tasks[1].status.timestamp.ToJsonString()) == [asked.id, waits.id]
    assert (await listed(await peer(http, "", key=secret))).total_size == 4
    with pytest.raises(errors.InvalidParamsError):
        await listed(pageToken="nonsense")
    with pytest.raises(A2AClientError, match="403"):
        await listed(await peer(http, key=await key("run")))

    stranger = await peer(http, key=await key("admin", tenant="acme"))
    assert (await listed(stranger)).total_size == 0 and await ids(client=stranger, contextId=waits.context_id) == []
    for attempt in (
        stranger.get_task(a2a.GetTaskRequest(id=waits.id)),
        stranger.cancel_task(a2a.CancelTaskRequest(id=waits.id)),
        gathered(stranger.subscribe(a2a.SubscribeToTaskRequest(id=waits.id))),
        send(stranger, decision(waits, approve=True), task=waits),
    ):
        with pytest.raises(errors.TaskNotFoundError):
            await attempt
    assert shop.paid == []


async def test_malformed_requests_get_the_protocols_errors(store, http):
    await store.registry.register(AgentInfo("support"))

    def sending(*parts, **fields):
        return "SendMessage", {"message": {"messageId": "m", "role": "ROLE_USER", "parts": parts} | fields}

    for (method, params), version, code in [
        (sending({"text": "Hi"}), "", -32009),
        (("message/send", {}), "1.0", -32601),
        (("CreateTaskPushNotificationConfig", {}), "1.0", -32003),
        (("GetTask", {"id": "é"}), "1.0", -32001),
        (("GetTask", {}), "1.0", -32602),
        (("ListTasks", {"pageSize": 101}), "1.0", -32602),
        (sending(), "1.0", -32602),
        (sending({}), "1.0", -32602),
        (sending({"text": "Hi"}, role="ROLE_AGENT"), "1.0", -32602),
        (sending({"text": "Hi"}, contextId="a\nb"), "1.0", -32602),
        (sending({"raw": "!", "mediaType": "image/png"}), "1.0", -32602),
        (sending({"raw": "AA=="}), "1.0", -32005),
    ]:
        body = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
        reply = (await http.post("/a2a/support", json=body, headers={"a2a-version": version})).json()
        assert (reply["id"], reply["error"]["code"]) == (7, code), reply
