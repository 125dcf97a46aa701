import asyncio

import msgspec
import pytest
from starlette.responses import Response

from tests.support.waiting import until
from tests.tools.conftest import THREAD
from tests.tools.remote import CURRENT, KINDS, PREVIOUS, TOKEN, Remote
from threadline.calls import Delta
from threadline.core.steps import UNKNOWN_OUTCOME, Fetch
from threadline.store.registry import ToolboxInfo

every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture
def owner(owner):
    owner.toolbox = "shop"
    return owner


@pytest.fixture
async def remote():
    started = []

    async def remote(kind, **options):
        started.append(Remote(kind, **options))
        await started[-1].start()
        return started[-1]

    yield remote
    for each in started:
        await each.crash()


@every_kind
async def test_headers_roots_prompts_and_resources_work(remote, offer, owner, kind, tmp_path):
    shop = await remote(kind)
    await offer(servers={"shop": shop.entry(headers={"X-Team": "blue"}, roots=[{"uri": "a b", "name": "data"}])})
    assert (await owner.call("about")).text == f"{CURRENT if kind == 'current' else PREVIOUS} blue"
    assert (await owner.call("folders")).text == f"data={tmp_path.as_uri()}/a%20b"
    [message] = (await owner.send(Fetch("shop", "prompt", "greet", {"name": "Ada"}))).messages
    assert (message.role, message.text) == ("user", "Greet Ada.")
    assert [each["uriTemplate"] for each in (await owner.send(Fetch("shop", "resources"))).value] == ["order://{id}"]
    assert (await owner.send(Fetch("shop", "resource", "order://7"))).value[0]["text"] == "Order 7"
    missing = await owner.send(Fetch("shop", "resource", "invoice://7"))
    assert missing.code == "tool_error" and "invoice://7" in missing.message


@every_kind
async def test_a_changed_list_reaches_the_registry_and_the_next_run(remote, offer, owner, store, kind):
    async def is_registered():
        return any(tool.name == "sprout" for each in await store.registry.all(ToolboxInfo) for tool in each.tools)

    await offer(servers={"shop": (await remote(kind)).entry()})
    assert "sprout" not in [spec.name for spec in (await owner.list()).tools]
    await owner.call("grow")
    await until(is_registered)
    assert (await owner.call("sprout")).text == "new"


@every_kind
async def test_a_flood_of_progress_is_thinned_and_its_last_word_is_shown(remote, offer, owner, store, kind):
    shown = []

    async def watch(packet):
        shown.append(msgspec.json.decode(packet.data, type=Delta))

    shop = await remote(kind)
    await store.bus.subscribe(store.subjects.deltas(THREAD), watch)
    await offer(servers={"shop": shop.entry()})
    counting = asyncio.create_task(owner.call("count", {"to": 200}))
    await until(lambda: Delta("r1", "s1", 1, "progress", "200/200 using [hidden]") in shown)
    shop.release.set()
    assert (await counting).text == "counted" and len(shown) < 200


@every_kind
async def test_calls_after_a_restart_each_run_once_and_are_not_in_doubt(remote, offer, owner, kind):
    shop = await remote(kind)
    await offer(servers={"shop": shop.entry()})
    await owner.call("pay", {"amount": 0})
    await shop.crash()
    await shop.start()
    paid = await asyncio.gather(*(owner.call("pay", {"amount": amount}) for amount in range(1, 6)))
    assert [each.text for each in paid] == ["paid"] * 5 and sorted(shop.payments) == list(range(6))


@every_kind
async def test_a_call_cut_off_is_unknown_and_one_that_cannot_connect_is_not(remote, offer, owner, kind):
    shop = await remote(kind)
    await offer(servers={"shop": shop.entry()})
    paying = asyncio.create_task(owner.call("pay", {"amount": 1, "wait": True}))
    await until(lambda: shop.payments)
    await shop.crash()
    assert (await paying).code == UNKNOWN_OUTCOME
    refused = await owner.call("pay", {"amount": 2})
    assert refused.code == "server_unavailable" and "No connection could be made" in refused.message
    await shop.start()
    assert (await owner.call("pay", {"amount": 3})).text == "paid"
    assert shop.payments == [1, 3]


@pytest.mark.parametrize(
    ("response", "code"),
    [
        (Response(status_code=504), UNKNOWN_OUTCOME),
        (Response("<html>", media_type="text/html"), UNKNOWN_OUTCOME),
        (Response(f'{{"echo": "{TOKEN}', media_type="application/json"), UNKNOWN_OUTCOME),
        (Response(status_code=429), "server_unavailable"),
        (Response(status_code=401), "server_unavailable"),
    ],
)
async def test_a_proxys_answer_spares_the_calls_in_hand(remote, offer, owner, response, code, caplog):
    shop = await remote("current")
    await offer(servers={"shop": shop.entry()})
    paying = asyncio.create_task(owner.call("pay", {"amount": 1, "wait": True}))
    await until(lambda: shop.payments)
    shop.answer_call = response
    failure = await owner.call("pay", {"amount": 2})
    assert failure.code == code and TOKEN not in failure.message + caplog.text
    shop.release.set()
    assert (await paying).text == "paid"


@every_kind
async def test_wrong_credentials_are_named_but_never_shown(remote, offer, owner, kind, caplog, capsys):
    shop = await remote(kind)
    wrong = shop.entry(bearer_token="wrong-secret")
    wrong["url"] += "?key=query-secret"
    await offer(servers={"shop": wrong, "torn": shop.entry(bearer_token="torn-secret\nagain")})
    rejected, torn = await owner.list(), await owner.list("torn")
    assert "HTTP 401. Check its bearer_token" in rejected.message and "line break" in torn.message
    assert "-secret" not in rejected.message + torn.message + caplog.text + "".join(capsys.readouterr())


@pytest.mark.parametrize(("kind", "options"), [("previous", {}), ("current", {"json_response": True})])
async def test_a_large_result_passes_up_to_a_stated_limit(remote, offer, owner, kind, options):
    await offer(servers={"shop": (await remote(kind, **options)).entry()})
    assert len((await owner.call("dump", {"mebibytes": 2})).text) == 2 << 20
    assert (await owner.call("dump", {"mebibytes": 9})).code == "too_large"
    assert f"limit of {16 << 20} bytes" in (await owner.call("dump", {"mebibytes": 17})).message
