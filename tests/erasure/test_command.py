import asyncio
import json

import pytest

from tests.cli.command import Terminal, threadline
from threadline.client import Client


@pytest.fixture
def env(world, nats_url, namespace):
    return {"THREADLINE_NATS_URL": nats_url, "THREADLINE_NAMESPACE": namespace, "THREADLINE_DATABASE_URL": world.url}


@pytest.fixture
def erase(tmp_path, env):
    return lambda *arguments, **more: asyncio.to_thread(threadline, tmp_path, "erase", *arguments, **env | more)


async def test_it_shows_what_would_go_and_erases_only_on_a_yes(world, erase, env, tmp_path):
    await world.client.run("support", "Hi", thread="t")

    piped = await erase("t", input="y\n")
    assert (piped.returncode, piped.stdout) == (2, "")
    assert "This would erase the thread 't'" in piped.stderr and "Add --yes" in piped.stderr

    for key, code, words in [("n", 1, "Nothing was erased"), ("y", 0, "Erased the thread 't'")]:
        assert len(await world.client.history("t")) == 2
        with Terminal(tmp_path, "erase", "t", **env) as terminal:
            await terminal.shows("Erase it?")
            terminal.type(f"{key}\n")
            assert await terminal.exit_code() == code
            assert words in terminal.text
    assert world.tables.column("select thread from threads") == []


async def test_a_tenant_beside_a_user_only_says_whose_and_an_unconfirmed_erase_exits_5(world, erase):
    acme = Client(world.store, "acme")
    for client, user in [(world.client, "ann"), (acme, "ann"), (acme, "bob")]:
        await client.run("support", "Hi", thread=user, user=user)

    blind = await erase("--user", "ann", "--tenant", "acme", "--yes", "--json", THREADLINE_DATABASE_URL="")
    assert (blind.returncode, json.loads(blind.stdout)["threads"]) == (5, ["ann"])
    assert "Set THREADLINE_DATABASE_URL" in blind.stderr
    await world.tables.become("select tenant || ' ' || thread from threads order by 1", ["acme bob", "default ann"])

    assert (await erase("--tenant", "acme", "--yes")).returncode == 0
    assert world.tables.column("select tenant from threads") == ["default"]
    assert (await erase("--user", "typo", "--yes")).stdout == "Found nothing of the user 'typo'.\n"
