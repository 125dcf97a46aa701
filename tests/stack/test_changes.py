import importlib.util
import py_compile
from pathlib import Path

import pytest

from threadline_cli.stack.changes import Changes


def write(path, text="x = 1"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("name", ["app.py", "shop/orders.py", "threadline.yaml", ".env"])
def test_a_new_changed_or_deleted_file_is_reported_once_it_has_settled(tmp_path, name):
    changes = Changes(tmp_path, tmp_path / "data")
    for edit in (write, lambda path: write(path, "x = 22"), Path.unlink):
        edit(tmp_path / name)
        assert [changes.poll() for _ in range(3)] == [[], [tmp_path / name], []]


@pytest.mark.parametrize(
    "name", ["ledger.db", ".venv/a.py", "env/lib/site-packages/a.py", "data/a.py", ".#app.py", "test_app.py"]
)
def test_other_files_cause_no_reload(tmp_path, name):
    changes = Changes(tmp_path, tmp_path / "data")
    write(tmp_path / name)
    assert changes.poll() + changes.poll() == []


def test_the_bytecode_of_a_changed_file_is_not_left_to_be_trusted(tmp_path):
    source = write(tmp_path / "app.py")
    py_compile.compile(source)
    changes = Changes(tmp_path, tmp_path / "data")
    write(source, "x = 22")
    assert changes.poll() + changes.poll() == [source]
    assert not Path(importlib.util.cache_from_source(source)).exists()
