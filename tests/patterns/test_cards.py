"""fast-agent's workflow cards, with a scripted model for every provider and a local stand-in for every server."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.config.test_fast_agent import SAMPLES
from tests.patterns.scripts import serve, tasks
from tests.support.provider import calls
from threadline.config import load_config
from threadline.patterns import wording

STAND_IN = Path(__file__).parents[1] / "tools" / "servers" / "plain.py"

OURS = {
    "finder.md": "---\nservers: [fetch]\n---\nFind.",
    "critic.yaml": "instruction: Rate.",
    "line.md": "---\ntype: chain\nsequence: [finder, both]\ndefault: true\n---\nOne, then both.",
    "both.md": "---\ntype: parallel\nfan_out: [pick, polish]\nfan_in: team\n---",
    "pick.md": "---\ntype: Router\nagents: [finder]\nservers: [fetch]\nuse_history: false\n---\nPick.",
    "polish.md": "---\ntype: evaluator_optimizer\ngenerator: finder\nevaluator: critic\nmin_rating: excellent\n---",
    "team.md": "---\ntype: iterative_planner\nagents: [boss]\nplan_iterations: -1\n---\nPlan for\n{{agents}}",
    "boss.md": "---\nagents: [finder]\n---\nAsk {{agents}}",
}


def script(request):
    """It uses whatever it is offered, once."""
    first, last = request["messages"][0]["content"], request["messages"][-1]
    listed, text = re.findall(r"^- (\w+)", first, re.MULTILINE), last["content"]
    offered = [each["function"] for each in request.get("tools", ())]
    assert "{{" not in first
    if last["role"] == "user" and offered:
        wanted = [
            (each["name"], {"input": "Go"}) for each in offered if "input" in each["parameters"].get("properties", ())
        ]
        return calls(*wanted) if wanted else calls(("orders_get", {"id": 1}))
    if "Choose its agent" in text:
        return json.dumps({"agent": re.findall(r"^- (\w+)", first.partition("The agents are:")[2], re.MULTILINE)[0]})
    if "Plan the next step" in text:
        return json.dumps(tasks(*([] if "<task" in text else [(name, "Go") for name in listed])))
    if "Judge how well" in text:
        return json.dumps({"rating": "EXCELLENT"})
    return "Done."


async def run(system, folder, root):
    """Gives the agents that took part, and how often a server was called."""
    server = {"command": sys.executable, "args": [str(STAND_IN)], "cwd": str(folder)}
    servers = dict.fromkeys(("fetch", "filesystem", "time"), server)
    (folder / "fast-agent.yaml").write_text(json.dumps({"default_model": "haiku", "mcp": {"servers": servers}}))
    await serve(system, folder, script)
    outcome = await system.client.run(root, "Go", thread="t")
    assert (outcome.error, outcome.output) == (None, "Done.")
    threads, agents = ["t"], {root}
    for thread in threads:
        for event in await system.events(thread):
            if hasattr(effect := getattr(event, "effect", None), "thread"):
                threads.append(effect.thread)
                agents.add(effect.agent)
    journal = folder / "journal"
    return agents, journal.read_text().count("orders_get") if journal.exists() else 0


async def test_a_card_of_every_type_runs(system, tmp_path):
    (tmp_path / "agent-cards").mkdir()
    for name, text in OURS.items():
        (tmp_path / "agent-cards" / name).write_text(text)
    assert await run(system, tmp_path, "line") == ({Path(name).stem for name in OURS}, 4)
    assert system.agents["line"].description == "One, then both."
    warnings = "\n".join(load_config(tmp_path).warnings)
    assert "pick.md, line 4: 'servers' is not supported" in warnings and "-1 stands for 100 steps" in warnings
    assert "{{agents}}" not in warnings


async def test_a_cumulative_chain_and_a_parallel_with_no_fan_in_give_every_answer_as_text(system, tmp_path):
    (tmp_path / "agent-cards").mkdir()
    for name, text in {
        "a": "instruction: Work.",
        "all": "{type: chain, sequence: [a, a], cumulative: true}",
        "last": "{type: chain, sequence: [a, a], cumulative: false}",
        "both": "{type: parallel, fan_out: [a, a]}",
    }.items():
        (tmp_path / "agent-cards" / f"{name}.yaml").write_text(text)
    (tmp_path / "threadline.yaml").write_text("default_model: haiku")
    await serve(system, tmp_path, script)
    whole = wording.so_far("Go", [("a", "Done.")] * 2)
    assert [(await system.client.run(name, "Go")).output for name in ("all", "both", "last")] == [whole, whole, "Done."]


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="fast-agent's examples are not in ../shared")
@pytest.mark.parametrize(
    ("example", "root", "idle", "server_calls"),
    [
        ("agents_as_tools_simple", "PMO-orchestrator", [], 2),
        ("chaining", "post_writer", [], 1),
        ("evaluator", "cover_letter_writer", [], 1),
        ("orchestrator", "orchestrate", ["author"], 3),
        ("parallel", "parallel", [], 0),
        ("router", "route", ["fetcher", "general_assistant"], 1),
    ],
)
async def test_fast_agents_own_workflows_run(system, tmp_path, example, root, idle, server_calls):
    (tmp_path / "agent-cards").symlink_to(SAMPLES / "workflows-md" / example)
    assert await run(system, tmp_path, root) == (system.agents.keys() - idle, server_calls)
    for name in idle:
        assert (await system.client.run(name, "Go")).output == "Done."


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="fast-agent's examples are not in ../shared")
async def test_its_card_that_asks_a_person_runs(system, tmp_path):
    def script(request):
        last = request["messages"][-1]
        return last["content"] if last["role"] == "tool" else calls(("ask_human", {"question": "Which?"}))

    (tmp_path / "agent-cards").symlink_to(SAMPLES / "workflows-md" / "human_input")
    (tmp_path / "threadline.yaml").write_text("default_model: haiku")
    await serve(system, tmp_path, script)
    [item] = (await system.client.run("default", "Go", thread="t")).waiting
    assert (await system.client.answer("t", item.id, text="This.", wait=None)).output == "This."
