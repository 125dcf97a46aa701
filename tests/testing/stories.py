"""One story for each example. `python -m tests.testing.stories` records them again, after a change that is meant."""

import os
import shutil
import socket
import tempfile
from pathlib import Path

from threadline.testing import TestApp, call

EXAMPLES = Path(__file__).parents[2] / "examples"
RECORDINGS = Path(__file__).with_name("recordings")
THREAD = "story"


def copy_of(example, folder, model_url):
    """Its provider is moved to `model_url`, and no variable can change its model."""
    shutil.copytree(EXAMPLES / example, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    overrides = f"default_model: generic.qwen3\ngeneric: {{base_url: '{model_url}'}}\n"
    (folder / "threadline.secrets.yaml").write_text(overrides)
    return folder


def approve(app, run):
    return app.client.answer(run.thread, run.waiting[0].id, approve=True, wait=None)


def support(app):
    app.script([call("look_up", order="18"), call("refund", order="18", amount=500), "I have refunded $500."])
    run = approve(app, app.client.run("support", "Refund $500 to 4111 1111 1111 1111.", thread=THREAD, user="ann"))
    assert (run.output, app.client.state(THREAD)["refunded"]) == ("I have refunded $500.", {"18": 500})
    app.script([call("remember", key="contact", value="Prefers email."), "I will."])
    assert app.client.run("support", "Always write by email.", thread=THREAD, user="ann").output == "I will."


def triage(app):
    ticket = {"topic": "billing", "is_urgent": True, "request": "Order A17 was charged twice."}
    app.script({"sorter": [ticket], "billing": [call("refund", order="A17", amount=25), "It is refunded."]})
    run = approve(app, app.client.run("triage", "You charged me twice for A17!", thread=THREAD))
    assert run.statuses == {"sorter": "done", "billing": "done", "technician": "skipped", "page": "done"}


def research(app):
    plans = [{"tasks": [{"agent": name, "task": "Find out."}]} for name in ("librarian", "analyst")]
    scripts = {
        "investigate": [*plans, {"tasks": []}, "The boxes did it."],
        "librarian": [call("search_notes", word="kettles"), lambda request: request.text],
        "analyst": ["The boxes did it."],
        "writer": ["Thinner boxes.", "Thinner boxes (warehouse.txt)."],
        "editor": [{"rating": "FAIR", "feedback": "Name the note."}, {"rating": "GOOD", "feedback": ""}],
    }
    app.script(scripts)
    assert app.client.run("research", "Why did returns rise?", thread=THREAD).output == "Thinner boxes (warehouse.txt)."


def demo(app):
    app.script([call("refund", order="17", amount=40), lambda request: f"All done. {request.text}"])
    run = app.client.run("support", "Refund order 17, for $40.", thread=THREAD)
    app.crash("agent", before="refund")
    assert approve(app, run).output == "All done. Refunded $40.00 for order 17."


STORIES = {story.__name__: story for story in (support, triage, research, demo)}


def record(example, folder, path):
    (folder / "bank-answered").touch()  # The demo's refund waits for this.
    with TestApp(folder) as app:
        STORIES[example](app)
        return app.export(THREAD, path)


if __name__ == "__main__":
    for name in STORIES:
        with tempfile.TemporaryDirectory() as scratch, socket.create_server(("127.0.0.1", 0)) as unused:
            copy = copy_of(name, Path(scratch), f"http://127.0.0.1:{unused.getsockname()[1]}/v1")
            print(os.path.relpath(record(name, copy, RECORDINGS / f"{name}.jsonl")))
