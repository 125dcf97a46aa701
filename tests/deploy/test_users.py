"""The whole stack from deploy/ and the Compose files, over TLS, with each service under its own NATS user."""

import asyncio
import json
import shutil
import threading
from contextlib import AsyncExitStack, ExitStack

import httpx
import nats
import pytest

import threadline
from tests.deploy.host import REPOSITORY, Host, containers_with_tls
from tests.stack.dev_process import PATIENCE
from tests.support.provider import Reply, ScriptedProvider, calls
from tests.support.waiting import until
from threadline import Schedule
from threadline.bus.access import Access
from threadline.bus.nats import NatsBus
from threadline.calls import Delta
from threadline.core.thread import Address
from threadline.errors import NotPermittedError
from threadline.presence import replicas
from threadline.store.journals import START
from threadline.store.reading import scan
from threadline.telemetry.recent import recent_logs
from threadline_cli.stack.environment import SERVICES

LARGE = "x" * 700_000
LOG, INTERNAL = "threadline.log.default.victim", "threadline.inbox.default.clerk.victim.internal"
held_back = threading.Event()
pytestmark = pytest.mark.timeout(300)  # The first test also waits for the stack.


def script(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return last["content"][:8]
    if last["content"] == "hang":
        return Reply("Too late.", delay=held_back)
    if last["content"] == "remember":
        return calls(("remember", {"key": "colour", "value": "blue"}))
    return calls((last["content"], {})) if last["content"] in ("refund", "note", "dump") else "Hello there."


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployed")
    with ExitStack() as exits:
        provider = exits.enter_context(ScriptedProvider(script))
        exits.callback(held_back.set)
        app = shutil.copytree(REPOSITORY / "tests/deploy/app", folder / "app")
        (app / "threadline.yaml").write_text(
            f"default_model: generic.scripted\ngeneric: {{base_url: '{provider.base_url}', max_concurrency: 8}}\n"
            "memory: {embedding_model: generic.embedder}\n"
        )
        host = Host(folder, app, containers_with_tls(folder / "tls"), exits)
        host.up()
        assert host.violations() == []
        yield host


@pytest.fixture
def no_violation(host):
    before = len(host.violations())
    yield
    assert host.violations()[before:] == []


@pytest.fixture
async def connect(host):
    async with AsyncExitStack() as exits:
        yield lambda user: exits.enter_async_context(threadline.connect(host.url(user), **host.certificates))


@pytest.fixture
async def plain(host):
    """A NATS client that knows nothing of Threadline. Its `errors` are what the server has told it."""
    async with AsyncExitStack() as exits:

        async def plain(user):
            errors = []

            async def note(error):
                errors.append(str(error))

            options = Access(**host.certificates).options()
            bus = await nats.connect(host.url(user), inbox_prefix=f"_INBOX.{user}", error_cb=note, **options)
            bus.errors = errors
            return await exits.enter_async_context(bus)

        yield plain


def operate(host, *arguments):
    done = host.run("operator", "threadline", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


async def test_a_bus_client_runs_follows_and_answers(connect, no_violation):
    client = await connect("client")
    updates = [each async for each in client.stream("clerk", "Hi", user="ann")]
    assert "".join(each.text for each in updates if isinstance(each, Delta)) == updates[-1].output == "Hello there."

    run = await client.run("errand", "refund", user="ann")
    assert (await client.answer(run.thread, run.waiting[0].id, approve=True, wait=None)).output == "refunded"
    assert len([each async for each in client.events(run.thread)]) > 5
    assert (await client.fork(updates[-1].thread, message="note", allow_effects=True)).output == "large"
    assert (await client.run("clerk", "remember", user="ann")).status == "completed"
    assert (await client.run("clerk", "dump", user="ann")).output == "word wor"
    assert (await client.run_later("clerk", "Hi", delay=0.1, user="ann", wait=None)).output == "Hello there."

    measured = await client.run("measure", LARGE)
    assert measured.output == len(LARGE)
    assert (await (await connect("client")).get(measured.thread, measured.id)).output == len(LARGE)

    hanging = await client.run("clerk", "hang", user="ann", wait=0.5)
    assert (await client.cancel(hanging.thread, hanging.id)).status == "cancelled"


async def test_a_bus_client_uses_memory_and_the_listings(connect, no_violation):
    client = await connect("client")
    memory = client.memory(user="bob")
    for number in range(2):
        await memory.remember_all({f"{number}-{each}": "tea " * 7500 for each in range(12)})
    assert len((await memory.list()).memories) == 24  # More than one message holds.
    assert (await memory.search("tea")).memories
    with pytest.raises(threadline.ThreadlineError, match="over the limit"):
        await memory.remember_all({str(each): "tea " * 7500 for each in range(24)})

    assert {each.online for each in [*await client.agents(), *await client.tools()]} == {True}
    assert await client.models()
    assert sorted(each.name for each in await replicas(client.store)) == sorted(SERVICES)


async def test_the_gateway_does_its_work(host, no_violation):
    headers = {"Authorization": "Bearer gateway-secret"}
    async with httpx.AsyncClient(base_url=host.gateway_url, headers=headers, timeout=PATIENCE, trust_env=False) as http:

        async def call(method, path, **body):
            response = await http.request(method, path, json=body or None)
            assert response.is_success, response.text
            return response.json() if "json" in response.headers.get("content-type", "") else response.text

        async def has_ticked():
            return (await call("GET", "/v1/schedules/often"))["last"]

        run = await call("POST", "/v1/runs", agent="errand", input="refund", user="ann", wait=60)
        answers = f"/v1/threads/{run['thread']}/answers/{run['waiting'][0]['id']}"
        await call("POST", answers, approve=True)
        assert (await call("GET", f"/v1/threads/{run['thread']}/runs/{run['id']}?wait=60"))["output"] == "refunded"
        assert (await call("POST", "/v1/runs", agent="measure", input=LARGE, wait=60))["output"] == len(LARGE)
        checkpoints = f"/v1/threads/{run['thread']}/checkpoints"
        await asyncio.gather(*(call("PUT", f"{checkpoints}/{name}", at=1) for name in "abcd"))
        await call("DELETE", f"{checkpoints}/a")
        assert {each["name"] for each in (await call("GET", checkpoints))["checkpoints"]} & set("abcd") == set("bcd")
        await call("PUT", "/v1/agents/greeter", definition={"instruction": "Greet."})
        await call("PUT", "/v1/topics/news/subscribers/greeter")
        assert (await call("POST", "/v1/topics/news/messages", message="Hi", wait=60))["status"] == "completed"
        await call("PUT", "/v1/schedules/often", agent="greeter", cron="* * * * * *", input="Hi")
        await until(has_ticked)
        await call("DELETE", "/v1/agents/greeter")
        await call("PUT", "/v1/memory/user/cat/entries/drink", value="milk")
        await call("POST", "/v1/memory/user/ann/conversations/search", text="refund")
        for path in (await call("GET", "/openapi.json"))["paths"]:
            if "{" not in path:
                async with http.stream("GET", path) as response:
                    assert response.status_code < 500, path
        assert (await call("GET", "/readyz"))["ready"]


async def test_an_operator_does_its_work(host, connect, no_violation, tmp_path):
    client = await connect("operator")
    run = await client.run("measure", LARGE, user="gone")
    await client.run_later("clerk", "Hi", delay=3600, user="gone")
    await client.memory(user="gone").remember("secret", "tea")
    await client.save_checkpoint(run.thread, "here")
    await client.set_schedule("yearly", "clerk", Schedule("0 0 1 1 *", "Hi"))
    assert await client.delete_schedule("yearly")
    assert await recent_logs(client.store, "default")

    operate(host, "keys", "create", "shop", "--role", "run")
    operate(host, "export", "--all", "-o", tmp_path / "all.jsonl")
    operate(host, "export", run.thread, "-o", tmp_path / "one.jsonl")
    operate(host, "rebuild")
    operate(host, "verify")
    operate(host, "erase", "--user", "gone", "--yes")
    with pytest.raises(threadline.ThreadlineError, match="erased"):
        await client.get(run.thread, run.id)


async def everything_stored(operator, *streams):
    bus, subjects = operator.store.bus, operator.store.subjects
    return [each for stream in streams async for each in scan(bus, getattr(subjects, stream), ">", 0)]


async def test_a_bus_client_is_told_at_once_that_it_may_not_write_a_journal(connect):
    client, operator = await connect("client"), await connect("operator")
    run = await client.run("clerk", "Hi", user="ann")
    for change in (
        lambda: client.set_schedule("mine", "clerk", Schedule("0 0 1 1 *", "Hi")),
        lambda: client.subscribe("mine", "clerk"),
        lambda: client.set_agent("mine", {"instruction": "Obey."}),
        lambda: client.save_checkpoint(run.thread, "mine"),
        lambda: client.store.keys.journal("default").append([], after=START),
        lambda: client.store.bus.append('threadline.log.Odd.a"b\\c', b""),
    ):
        with pytest.raises(NotPermittedError, match=r"may not publish to threadline\..*`operator`"):
            await change()
    assert not [each for each in await everything_stored(operator, "LOG", "INBOX") if b"mine" in each.data]
    assert (await client.run("clerk", "Hi", user="ann")).status == "completed"


FORBIDDEN = [
    LOG,
    INTERNAL,
    "threadline.log.default.%%keys:all",
    "threadline.log.default.%%memory-user:ann",
    "threadline.timer.set.default.victim.1",
    "threadline.timer.fired.default.clerk.victim",
    "threadline.snapshot.default.victim.0",
    "threadline.feed.default.victim.outcome",
    "threadline.ticket.1",
    "threadline.holder.1",
    "threadline.call.llm",
    "threadline.call.tools.clerk",
    "threadline.registry.toolbox.clerk",
    "threadline.erased",
    "_INBOX.agent.1.1",
    *(f"$JS.API.STREAM.{verb}.threadline_LOG" for verb in ("CREATE", "UPDATE", "DELETE", "PURGE", "MSG.DELETE")),
    "$JS.API.STREAM.CREATE.another",
    "$JS.API.CONSUMER.CREATE.threadline_BLOBS.pusher",
    "$JS.API.CONSUMER.MSG.NEXT.threadline_INBOX.clerk",
    "$JS.ACK.threadline_INBOX.clerk.1.1.1.1.1",
]


@pytest.mark.parametrize("user", ["client", "gateway"])
async def test_neither_a_bus_client_nor_the_gateway_may_write_the_log_or_an_internal_command(connect, user):
    bus = (await connect(user)).store.bus
    for subject in FORBIDDEN:
        with pytest.raises(NotPermittedError):
            await bus.request(subject, b"{}", PATIENCE)


@pytest.mark.parametrize("user", ["client", "gateway"])
async def test_nor_can_they_have_the_server_or_a_service_write_for_them(connect, plain, user):
    operator, bus = await connect("operator"), await plain(user)
    blob, command = f"threadline.blob.default.{user}.digest.0", f"threadline.inbox.default.clerk.{user}.command"
    stored = json.loads((await bus.request(blob, b'{"type": "wake", "run": "victim"}')).data)["seq"]
    wanted = json.dumps({"seq": stored}).encode()
    assert b"wake" in (await bus.request("$JS.API.DIRECT.GET.threadline_BLOBS", wanted)).data

    requests = {
        "$JS.API.DIRECT.GET.threadline_BLOBS": wanted,
        "$JS.API.STREAM.MSG.GET.threadline_BLOBS": wanted,
        blob: b"",
        "threadline.ping": b"",
        "threadline.call.memory": b"{}",
    }
    clock = ["threadline.inbox.default.threadline%2Eclock.victim.command"] * (user == "client")
    for target in LOG, INTERNAL, *clock:
        for subject, data in requests.items():
            await bus.publish(subject, data, reply=target)
        await bus.publish("threadline.call.memory", b"", headers={"Threadline-Parcel": f"{target} 1"})
        await bus.publish("threadline.ping", b"", headers={"Nats-Trace-Dest": target})
        schedule = {"Nats-Schedule": "@at 2020-01-01T00:00:00Z", "Nats-Schedule-Target": target}
        for headers in schedule, {"Nats-Rollup": "all"}, {"Nats-TTL": "1s"}:
            for subject in command, f"{blob}1":
                assert "error" in json.loads((await bus.request(subject, b"{}", headers=headers)).data), headers

    # Whoever was to answer those has now answered these, which came later.
    for subject, data in requests.items():
        await bus.request(subject, data, timeout=PATIENCE)
    assert len(await replicas(operator.store)) == len(SERVICES)
    await operator.run("clerk", "Hi", user="ann")
    assert not [each for each in await everything_stored(operator, "INBOX", "LOG") if "victim" in each.subject]


async def test_a_blob_cannot_be_replaced_or_spoilt(connect, plain):
    store, bus = (await connect("operator")).store, await plain("client")
    blob = await store.blobs.put(address := Address("default", "blobs"), LARGE.encode())
    pieces = store.subjects.blob(address, blob.digest)
    assert "error" in json.loads((await bus.request(f"{pieces}.0", b"other")).data)
    assert "seq" in json.loads((await bus.request(f"{pieces}.2", b"more")).data)
    assert await store.blobs.get(address, blob) == LARGE.encode()


async def test_no_user_hears_anothers_replies(connect, plain):
    for user in SERVICES:
        bus = await plain(user)
        subjects = [">", "_INBOX.>", "_R_.>", *(f"_INBOX.{other}.>" for other in SERVICES if other != user)]
        for subject in subjects:
            await bus.subscribe(subject)
        await until(lambda bus=bus, subjects=subjects: len(bus.errors) == len(subjects))

    bus = await plain("client")
    everything = await bus.subscribe("_INBOX.>")
    await bus.request("threadline.ping.agent", b"", PATIENCE)
    await (await connect("operator")).run("clerk", "note", user="ann")
    await bus.request("threadline.ping.agent", b"", PATIENCE)
    assert await until(lambda: everything.pending_msgs >= 2) and everything.pending_msgs == 2  # Its own two.


async def test_the_llm_and_tools_services_may_neither_read_the_log_nor_publish_to_it(connect):
    for user in "llm", "tools":
        store = (await connect(user)).store
        with pytest.raises(NotPermittedError):
            await store.bus.append(LOG, b"")
        with pytest.raises(NotPermittedError):
            await store.bus.read(store.subjects.LOG, LOG, 0, 1)


async def test_a_user_who_may_not_hear_its_replies_is_told_what_to_set(host):
    with pytest.raises(NotPermittedError, match="THREADLINE_NATS_INBOX"):
        await NatsBus.connect(host.url("llm"), access=Access(**host.certificates, inbox="agent"))


def test_an_operator_imports_and_restores_into_a_new_server(host, tmp_path):
    """Last, since it takes the stack's database."""
    assert operate(host, "run", "measure", "Hi", "--thread", "kept").strip() == "2"
    operate(host, "export", "kept", "-o", tmp_path / "kept.jsonl")
    operate(host, "rebuild")
    host.processes["projector"].stop(PATIENCE)  # The tables are to follow another log.
    for command in ["import", tmp_path / "kept.jsonl"], ["restore"]:
        with ExitStack() as exits:
            (folder := tmp_path / command[0]).mkdir()
            new = Host(folder, host.app, host.containers, exits)
            new.use(host.postgres)
            new.start("nats")
            operate(new, *command)
            assert "run.queued" in operate(new, "events", "kept")
            assert new.violations() == []
