import dataclasses

import pytest

from tests.testing.stories import RECORDINGS, STORIES, copy_of, record
from threadline import Agent, App, workflow
from threadline.archive.lines import End, to_bytes
from threadline.errors import DamagedError, NotFoundError, SetupError
from threadline.testing import assert_replays, call


@pytest.mark.parametrize("example", STORIES)
def test_an_examples_kept_recording_and_a_fresh_one_replay_clean(example, tmp_path, untouched_url):
    folder = copy_of(example, tmp_path, untouched_url)
    assert_replays(RECORDINGS / f"{example}.jsonl", folder)
    assert_replays(record(example, folder, tmp_path / "fresh.jsonl"), folder)


@pytest.mark.parametrize(
    ("example", "file", "agent", "old", "new"),
    [
        ("support", "app.py", "support", "lasting wishes", "passing wishes"),
        ("triage", "app.py", "billing", "in error", "in anger"),
        ("research", "threadline.yaml", "editor", "good report", "long report"),
        ("demo", "app.py", "support", "it briefly", "it loudly"),
    ],
)
def test_one_changed_word_of_a_prompt_is_caught_and_shown(example, file, agent, old, new, tmp_path, untouched_url):
    source = copy_of(example, tmp_path, untouched_url) / file
    source.write_text(source.read_text().replace(old, new))
    with pytest.raises(
        AssertionError, match=rf"{agent} differs in the prompt(?s:.*)\n- .*{old}.*\n\+ .*{new}.*\n\? +\^"
    ):
        assert_replays(RECORDINGS / f"{example}.jsonl", tmp_path)


def test_objects_with_no_model_take_the_recorded_default_and_others_are_held_to_their_own(threadline_app, tmp_path):
    def app_with(desk_model, clerk_model):
        clerk = Agent("clerk", model=clerk_model)
        return App(Agent("desk", model=desk_model, handoffs=[clerk]))

    app = threadline_app(app_with("generic.small", "generic.large"), model=[call("transfer_to_clerk"), "Hello."])
    path = app.export(app.client.run("desk", "Hi").thread, tmp_path / "t.jsonl")
    assert_replays(path, app_with("generic.small", None))
    with pytest.raises(AssertionError, match="differs in the model"):
        assert_replays(path, app_with("generic.other", None))


async def test_a_changed_workflow_is_caught_in_an_async_test_too(threadline_app, tmp_path):
    @workflow
    async def greet(ctx, name: str) -> str:
        return await ctx.model(f"Greet {name}.")

    async def shout(ctx, name: str) -> str:
        return (await ctx.model(f"Greet {name}.")).upper()

    app = threadline_app(greet, model=["Hello, Ann."])
    path = app.export(app.client.run("greet", "Ann").thread, tmp_path / "t.jsonl")
    assert_replays(path, greet)
    with pytest.raises(AssertionError, match="HELLO, ANN"):
        assert_replays(path, dataclasses.replace(greet, function=shout))


def test_a_file_that_proves_nothing_is_an_error(threadline_app, tmp_path):
    agent, lines = Agent("other"), (RECORDINGS / "demo.jsonl").read_text().splitlines(keepends=True)
    (cut := tmp_path / "cut.jsonl").write_text("".join(lines[:-1]))
    with pytest.raises(DamagedError, match="cut off"):
        assert_replays(cut, agent)
    (empty := tmp_path / "empty.jsonl").write_text(lines[0] + to_bytes(End(0)).decode())
    with pytest.raises(SetupError, match="no run to replay"):
        assert_replays(empty, agent)
    with pytest.raises(SetupError, match="no agent 'support'"):
        assert_replays(RECORDINGS / "demo.jsonl", agent)
    with pytest.raises(NotFoundError):
        threadline_app(agent).export("nothing", tmp_path / "none.jsonl")
    assert not (tmp_path / "none.jsonl").exists()
