import pytest

from threadline.errors import SetupError
from threadline_cli.stack.environment import SERVICES, drain_seconds, environment_for, read_environment
from threadline_cli.stack.gateway_address import GatewayAddress
from threadline_llm.presets import PRESETS


@pytest.mark.parametrize(
    ("variable", "services"),
    [
        *((preset.key_variable, {"llm"}) for preset in PRESETS.values() if preset.key_variable),
        ("THREADLINE_API_KEY", {"gateway"}),
        ("THREADLINE_DATABASE_URL", {"memory", "projector", "gateway"}),
        ("SHOP_TOKEN", set(SERVICES)),
    ],
)
def test_a_secret_reaches_only_the_services_that_need_it(variable, services):
    assert {service for service in SERVICES if variable in environment_for(service, {variable: "secret"})} == services


def test_overrides_beat_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("ONE=file\nTWO=file\nTHREE=file\n")
    monkeypatch.setenv("TWO", "process")
    monkeypatch.setenv("THREE", "process")
    env = read_environment(tmp_path, {"THREE": "override"})
    assert (env["ONE"], env["TWO"], env["THREE"]) == ("file", "process", "override")


@pytest.mark.parametrize("text", ["soon", "-1", "inf", "nan"])
def test_a_bad_drain_time_names_its_setting(text):
    with pytest.raises(SetupError, match="THREADLINE_DRAIN_SECONDS"):
        drain_seconds({"THREADLINE_DRAIN_SECONDS": text})


@pytest.mark.parametrize("text", ["http", "-1", "65536"])
def test_a_bad_port_names_its_setting(text):
    with pytest.raises(SetupError, match="THREADLINE_PORT"):
        GatewayAddress.choose(None, {"THREADLINE_PORT": text})
