"""Every pattern at once on real processes, with the only agent worker killed while each is in the middle."""

import json
import shutil
import threading
from collections import Counter
from pathlib import Path

import threadline
from tests.patterns.scripts import plan, speaker, tasks
from tests.support.provider import Reply, ScriptedProvider, calls
from tests.support.waiting import until
from threadline.core.events import type_of
from threadline_cli.stack.supervisor import LocalStack

# For each pattern: its output, the children that finish before the kill, and every model call that it makes.
EXPECTED = {
    "chain": ("last saw first held", 1, "first held last"),
    "parallel": ("last saw first held", 1, "first held last"),
    "router": ("held saw", 0, "router held"),
    "full": ("full saw first held", 1, "full first held full"),
    "iterative": ("iterative saw first held", 1, "iterative first iterative held iterative"),
    "refine": ("first saw first", 3, "first judge first judge"),
    "graph": ("last saw held", 1, "first held last"),
    "supervisor": ("supervisor saw first held", 1, "supervisor first held supervisor"),
    "handoff": ("held saw", 0, "handoff held"),
}


async def test_every_pattern_finishes_after_sigkill_and_repeats_no_model_call(nats_url, postgres_url, tmp_path):
    gate, held = threading.Event(), []

    async def script(request):
        name, text = speaker(request), " ".join(str(each["content"]) for each in request["messages"][1:])
        seen = [each for each in ("first", "held") if f"{each} saw" in text]
        answer = " ".join([name, "saw", *seen])
        if name == "held" or (name == "judge" and "first saw first" in text):
            held.append(name)
            return Reply("held saw" if name == "held" else '{"rating": "EXCELLENT"}', delay=gate)
        if name == "supervisor" and not seen:
            return calls(("first", {"input": "one"}), ("held", {"input": "two"}))
        if name == "handoff":
            return calls(("transfer_to_held", {}))
        decisions = {
            "router": {"agent": "held"},
            "judge": {"rating": "FAIR"},
            "full": plan([("first", "one")], [("held", "two")]),
            "iterative": tasks(("held" if seen else "first", "go")),
        }
        return json.dumps(decisions[name]) if name in decisions and len(seen) < 2 else answer

    async def are_in_the_middle():
        for name, (_, finished, _) in EXPECTED.items():
            if [type_of(entry.event) async for entry in client.events(name)].count("step.charged") != finished:
                return False
        return len(held) == len(EXPECTED)

    folder = shutil.copytree(Path(__file__).parent / "app", tmp_path / "app")
    env = {
        "THREADLINE_NATS_URL": nats_url,
        "THREADLINE_DATABASE_URL": postgres_url,
        "THREADLINE_NAMESPACE": "patterns",
        "THREADLINE_LEASE_SECONDS": "2",
    }
    with ScriptedProvider(script) as provider:
        (folder / "threadline.secrets.yaml").write_text(f"generic: {{base_url: '{provider.base_url}'}}")
        with LocalStack(folder, env=env) as stack:
            async with threadline.connect(stack.nats_url, namespace=stack.namespace) as client:
                for name in EXPECTED:
                    await client.run(name, "Go", thread=name, id="r", wait=0)
                await until(lambda: len(held) == len(EXPECTED))
                await until(are_in_the_middle)
                assert stack.kill("agent") is not None
                gate.set()
                runs = {name: await client.get(name, "r", wait=60) for name in EXPECTED}
    assert {name: run.output for name, run in runs.items()} == {name: each[0] for name, each in EXPECTED.items()}
    made = Counter(" ".join(each[2] for each in EXPECTED.values()).split())
    assert Counter(map(speaker, provider.requests)) == made
