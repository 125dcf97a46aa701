"""The users' permissions, held against the subjects that the code has."""

import inspect
import runpy
import subprocess
import sys

import pytest

from tests.conftest import config_with_one_user
from tests.deploy.host import REPOSITORY, SETTINGS, USERS
from threadline.core.thread import Address
from threadline.store.subjects import JournalName, Subjects
from threadline_cli.stack import programs

SCRIPT = REPOSITORY / "deploy" / "nats_users.py"
users = runpy.run_path(SCRIPT)["users"]

ARGUMENTS = {"address": Address("a", "b"), "journal": JournalName("a", "b", "c"), "attempt": 1, "service": "agent"}
ARGUMENTS["target"] = Subjects("shop").timer_target(ARGUMENTS["address"], "agent")
KINDS = {"of_tenant": "log", "feed": "delta", "inbox": "command", "registry": "agent"}
IN_PIECES = {"blob", "snapshot"}


def subjects_of(names):
    """Whatever its attributes hold and its methods give."""
    for name, value in inspect.getmembers(names):
        if inspect.ismethod(value) and not name.startswith("_"):
            given = ARGUMENTS | {"kind": KINDS.get(name, "x")}
            value = value(*(given.get(each, "x") for each in inspect.signature(value).parameters))
        if isinstance(value, str) and value.startswith(f"{names.namespace}."):
            yield f"{value}.0" if name in IN_PIECES else value


def overlap(one, other):
    one, other = one.split("."), other.split(".")
    for a, b in zip(one, other, strict=False):
        if ">" in (a, b):
            return True
        if a != b and "*" not in (a, b):
            return False
    return len(one) == len(other)


def unusable(names):
    """Subjects that nobody may send to, or that nobody may hear."""
    everyone = users(names.namespace).values()
    sent = [each for user in everyone for each in user.publish] + [each.echo[1] for each in names.streams if each.echo]
    heard = [each for user in everyone for each in user.subscribe] + [each.subjects for each in names.streams]
    return [
        subject
        for subject in subjects_of(names)
        if not all(any(overlap(subject, each) for each in allowed) for allowed in (sent, heard))
    ]


def test_every_subject_has_a_user_who_may_send_to_it_and_one_who_may_hear_it():
    assert unusable(Subjects("shop")) == [], "Allow them in deploy/nats_users.py, and run `make schemas`."


def test_a_new_subject_is_noticed():
    class More(Subjects):
        gossip = "shop.call.gossip"

        def rumour(self, address):
            return f"shop.rumour.{address.thread}"

    assert unusable(More("shop")) == ["shop.call.gossip", "shop.rumour.b"]


def test_every_stream_can_be_read():
    allowed = {each for user in users().values() for each in user.publish}
    assert {f"$JS.API.STREAM.MSG.GET.{each.name}" for each in Subjects("threadline").streams} <= allowed


def printed(*arguments):
    return subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True, check=True).stdout


def test_the_file_is_what_the_script_prints():
    assert tuple(users()) == USERS
    assert (REPOSITORY / "deploy" / "nats-users.conf").read_text() == printed(), "Run `make schemas`."


def test_without_retention_the_projector_only_reads_and_answers():
    projector = users(retention=False)["projector"]
    assert [each for each in projector.publish if not each.startswith(("$JS.API.", "_"))] == [
        "threadline.ping.projector"
    ]
    assert not [each for each in projector.publish if "DELETE" in each or "PURGE" in each]


@pytest.mark.parametrize("who", ["another namespace", "the tests in Docker"])
def test_the_server_takes_the_users_of(who, tmp_path):
    config_with_one_user(tmp_path, "12ab")
    if who == "another namespace":
        (tmp_path / "nats-users.conf").write_text(text := printed("--namespace", "shop", "--no-retention"))
        assert "threadline_" not in text and '"threadline.' not in text
    env = {name: f"'{value}'" for name, value in SETTINGS.items()}
    subprocess.run([programs.nats_server(), "-t", "--config", tmp_path / "nats.conf"], env=env, check=True)
