import pytest

from threadline.bus.addresses import redact
from threadline.bus.nats import NatsBus
from threadline.errors import SetupError
from threadline.settings import load_settings
from threadline.store import Store
from threadline_cli.stack.ports import free_port


async def test_any_server_of_a_list_will_do(nats_url):
    nobody = f"nats://threadline:secret@127.0.0.1:{free_port()}"
    for url in (f"{nobody}, {nats_url}", f"{nats_url},{nobody},"):
        bus = await NatsBus.connect(url, patience=30)
        assert bus.is_connected
        await bus.close()


def test_a_list_is_shown_without_its_credentials():
    assert redact("nats://ann:secret@a:1, tls://token@b") == "a:1,b"
    assert redact("nats://a:1,b") == "a:1,b"


@pytest.mark.parametrize("url", ["nats://ann:12345,secret@a", "nats://ann:x@secret,y@a", "ann:secret,x@a", " , "])
async def test_a_comma_in_a_password_is_refused_and_shows_none_of_it(url):
    with pytest.raises(SetupError, match="%2C") as raised:
        await NatsBus.connect(url)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("replicas", ["0", "2", "7"])
def test_replicas_are_one_three_or_five(monkeypatch, replicas):
    monkeypatch.setenv("THREADLINE_STREAM_REPLICAS", replicas)
    with pytest.raises(SetupError, match="THREADLINE_STREAM_REPLICAS: Input should be 1, 3 or 5"):
        load_settings()


async def test_a_lone_server_cannot_have_replicas(store, namespace):
    for attempt in (store.replicate(3), Store(store.bus, f"{namespace}_new").declare(replicas=3)):
        with pytest.raises(SetupError, match="THREADLINE_STREAM_REPLICAS must be 1"):
            await attempt
