import os
import re
import subprocess
import sys
from pathlib import Path

import psutil

from examples.demo import models
from tests.support.provider import ScriptedProvider
from tests.support.waiting import until
from threadline.errors import SetupError
from threadline_llm.presets import PRESETS

REPOSITORY = Path(__file__).parents[2]


async def demo(model, tmp_path, **env):
    """Also sees that it leaves no process behind."""
    env = os.environ | env | {"DEMO_TEST": str(tmp_path)}
    command = [sys.executable, "-m", "examples.demo", "--model", model]
    done = subprocess.run(command, cwd=REPOSITORY, env=env, capture_output=True, text=True)

    def is_ours(process):
        return (process.info["environ"] or {}).get("DEMO_TEST") == str(tmp_path)

    await until(lambda: not any(map(is_ours, psutil.process_iter(["environ"]))))
    return done


async def test_the_scripted_demo_survives_the_kill_and_pays_once(tmp_path):
    done = await demo("scripted", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "scripted, as you asked" in done.stdout
    killed, finished = re.findall(r"✓ .*[Ww]orker,? (\d+)", done.stdout)
    assert killed != finished
    assert "✓ The ledger has one row: 17,49.00," in done.stdout
    assert "✓ Postgres has the completed run" in done.stdout
    assert "run.completed" in done.stdout


async def test_the_demo_fails_and_claims_nothing_if_the_model_does_not_refund(tmp_path):
    with ScriptedProvider(lambda request: "No refunds.") as provider:
        done = await demo("generic.stubborn", tmp_path, GENERIC_BASE_URL=provider.base_url)
    assert done.returncode == 1
    assert "The model was to ask for one refund. The run is completed: No refunds." in done.stderr
    assert "✓" not in done.stdout


def test_a_failed_download_falls_back_to_the_script_and_says_so(monkeypatch, tmp_path, capsys):
    def no_download():
        raise SetupError("Could not download it.")

    for preset in PRESETS.values():
        if preset.key_variable:
            monkeypatch.delenv(preset.key_variable, raising=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(models, "local_model", no_download)
    with models.chosen_model("") as model:
        assert model.description.startswith("scripted, since no real one could be installed")
    assert "Could not download it." in capsys.readouterr().err
