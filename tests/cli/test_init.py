import pytest

from tests.cli.command import threadline
from threadline.config import load_config
from threadline.project import model_problem
from threadline_cli.stack.supervisor import LocalStack
from threadline_llm.presets import PRESETS


def test_a_new_app_runs_with_no_editing_and_no_key(tmp_path):
    made = threadline(tmp_path, "init", "shop")
    assert 'cd shop && threadline run support "Please refund order 17"' in made.stdout
    with LocalStack(tmp_path / "shop"):
        done = threadline(tmp_path / "shop", "run", "support", "Please refund order 17")
    assert (done.returncode, done.stdout) == (0, "Please refund order 17\n")


def test_init_chooses_the_provider_whose_key_is_set_and_writes_no_key(tmp_path):
    made = threadline(tmp_path, "init", GROQ_API_KEY="gsk-4f9a8b7c")
    assert load_config(tmp_path).default_model.startswith("groq.")
    assert "gsk-4f9a8b7c" not in made.stdout + "".join(file.read_text() for file in tmp_path.iterdir())


@pytest.mark.parametrize("provider", PRESETS)
def test_every_provider_that_init_may_choose_is_one_that_a_project_accepts(provider):
    assert model_problem(f"{provider}.model") is None


def test_init_never_overwrites(tmp_path):
    (tmp_path / "app.py").write_text("mine")
    made = threadline(tmp_path, "init", "--model", "ollama.qwen3:8b")
    assert "Kept your app.py" in made.stdout
    assert (tmp_path / "app.py").read_text() == "mine"
    assert load_config(tmp_path).default_model == "ollama.qwen3:8b"


def test_init_refuses_a_model_with_no_provider_before_it_writes(tmp_path):
    made = threadline(tmp_path, "init", "--model", "qwen3")
    assert made.returncode == 2
    assert "does not begin with a provider" in made.stderr
    assert not list(tmp_path.iterdir())
