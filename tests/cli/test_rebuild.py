"""`rebuild` and `verify` on a real stack, whose app is the one in docs/projections.md."""

import asyncio
import json
import re
from pathlib import Path
from types import SimpleNamespace

from tests.cli.command import threadline
from tests.projector.conftest import Tables
from threadline.store.subjects import Subjects
from threadline_cli.stack.supervisor import LocalStack

GUIDE = Path(__file__).parents[2] / "docs" / "projections.md"
OUTCOMES = "select type from threadline_reports.outcomes"


async def test_verify_finds_damage_that_rebuild_mends(tmp_path):
    def cli(*arguments):
        return asyncio.to_thread(threadline, tmp_path, *arguments)

    (tmp_path / "app.py").write_text(re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1])
    with LocalStack(tmp_path, env={"THREADLINE_DRAIN_SECONDS": "0"}) as stack:
        tables = Tables(stack.database_url, SimpleNamespace(subjects=Subjects(stack.namespace)))
        assert (await cli("run", "echo", "Hi", "--thread", "t1")).returncode == 0
        await tables.become(OUTCOMES, ["run.completed"])
        tables.rows("delete from commits where sequence = 1; delete from threadline_reports.outcomes")

        damaged = await cli("verify")
        assert damaged.returncode == 1
        assert "missing_commit default/t1 at 1" in damaged.stdout
        assert "`threadline rebuild` mends" in damaged.stdout

        rebuilt = await cli("rebuild")
        assert rebuilt.returncode == 0, rebuilt.stderr
        assert re.fullmatch(r"Rebuilt the tables from .*\nRebuilt the projection 'reports' from .*\n", rebuilt.stdout)
        assert tables.column(OUTCOMES) == ["run.completed"]

        sound = await cli("verify", "--json")
        assert (sound.returncode, json.loads(sound.stdout)["findings"]) == (0, [])
        unknown = await cli("rebuild", "--only", "report")
        assert (unknown.returncode, "It has: reports." in unknown.stderr) == (2, True)
