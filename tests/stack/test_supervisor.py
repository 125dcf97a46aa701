import os
import signal

import pytest

from tests.stack.dev_process import PATIENCE, ask, call_the_named_tool, write_app
from tests.support.provider import ScriptedProvider
from threadline.errors import SetupError
from threadline_cli.stack.environment import SERVICES
from threadline_cli.stack.supervisor import LocalStack
from threadline_cli.stack.waiting import wait_until


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    own_servers = {"THREADLINE_NATS_URL": "", "THREADLINE_DATABASE_URL": "", "THREADLINE_API_KEY": ""}
    with ScriptedProvider(call_the_named_tool) as provider:
        app = write_app(tmp_path_factory.mktemp("supervised") / "app", provider)
        with LocalStack(app, replicas={"llm": 2}, env=own_servers) as stack:
            yield stack


@pytest.mark.parametrize("name", ["nats", "postgres", *SERVICES])
def test_a_process_that_dies_is_replaced_and_runs_complete_again(stack, name):
    before = stack.pids(name)
    os.kill(before[0], signal.SIGKILL)
    assert wait_until(lambda: set(stack.pids(name)) - set(before), PATIENCE)
    stack.wait_ready()
    assert stack.pids(name)[1:] == before[1:]
    assert ask(stack.gateway_url, "greet") == "hello"


def test_a_replica_that_is_put_down_stays_down_while_the_other_serves(stack):
    first, second = stack.pids("llm")
    assert stack.kill("llm", restart=False) == first
    assert ask(stack.gateway_url, "greet") == "hello"
    assert stack.pids("llm") == [second]
    stack.start_service("llm")
    assert len(stack.pids("llm")) == 2


def test_a_service_that_keeps_dying_is_left_down_with_its_last_words(stack):
    stack.stop_service("tools")
    (stack.directory / "crash").touch()
    stack.start_service("tools")
    with pytest.raises(SetupError, match=r"(?s)tools exited with code 7 after 10 restarts in 60 s.*disk is on fire"):
        stack.wait_ready()
    assert stack.pids("tools") == []

    (stack.directory / "crash").unlink()
    stack.start_service("tools")
    stack.wait_ready()
    assert ask(stack.gateway_url, "greet") == "hello"


def test_an_unknown_name_is_refused_with_the_known_ones(stack):
    with pytest.raises(SetupError, match="nats, postgres, agent"):
        stack.kill("agnet")


def test_a_stack_is_ready_without_a_service_that_is_not_wanted(stack):
    stack.stop_service("agent")
    stack.wait_ready(10)
    assert stack.pids("agent") == []
    stack.start_service("agent")
