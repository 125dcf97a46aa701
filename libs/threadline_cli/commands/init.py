"""`threadline init`: a small app that works as it is."""

import json
import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from threadline.errors import SetupError

_TEMPLATES = {"app.py": "app.py.txt", "threadline.yaml": "threadline.yaml.txt", ".gitignore": "gitignore.txt"}


def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it. Made if need be.")] = Path(),
    model: Annotated[
        str | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="provider.model. By default, one from a provider whose key is set, else the built-in passthrough.",
        ),
    ] = None,
) -> None:
    """Write a small working app. No file is overwritten."""
    from threadline_cli.terminal.output import out, printable

    model, why = _choose(model, directory)
    written = [name for name in _TEMPLATES if _write(directory / name, model)]
    lines = [f"Wrote {directory / name}" if name in written else f"Kept your {directory / name}" for name in _TEMPLATES]
    if ".gitignore" not in written:
        lines[-1] += ". See that it lists .env"
    if "threadline.yaml" in written:
        lines += ["", why]
    enter = "" if directory.resolve() == Path.cwd() else f"cd {shlex.quote(str(directory))} && "
    first_run = 'support "Please refund order 17"' if "app.py" in written else "AGENT TEXT"
    lines += ["", "Start the stack:", f"  {enter}threadline dev"]
    lines += ["Then, in another terminal:", f"  {enter}threadline run {first_run}"]
    out.print(printable("\n".join(lines)), soft_wrap=True)


def _choose(model: str | None, directory: Path) -> tuple[str, str]:
    """The model, and what to tell the user about it."""
    from threadline.config import PASSTHROUGH
    from threadline.project import model_problem
    from threadline_cli.model_choice import keyed_model

    if directory.exists() and not directory.is_dir():
        raise SetupError(f"{directory} is a file. Name a folder.")
    if model is not None:
        if problem := model_problem(model):
            raise SetupError(problem)
        if model.startswith("generic."):
            return model, f"The model is {model}. Give its server's address as `generic.base_url` in threadline.yaml."
        return model, f"The model is {model}."
    if keyed := keyed_model(directory):
        return keyed.model, f"The model is {keyed.model}, since {keyed.key_variable} is set."
    return PASSTHROUGH, (
        f"No provider's key is set, so the model is {PASSTHROUGH}, which only repeats what you say.\n"
        "It calls no tool. For a real one, set `default_model` in threadline.yaml: ollama.qwen3, say,\n"
        "or openai.gpt-4.1-mini with OPENAI_API_KEY in .env."
    )


def _write(file: Path, model: str) -> bool:
    """False if the file is there already."""
    from importlib.resources import files

    template = (files("threadline_cli") / "templates" / _TEMPLATES[file.name]).read_text("utf-8")
    as_yaml = model if re.fullmatch(r"[\w./:-]*\w", model) else json.dumps(model)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as stream:
            stream.write(template.replace("{model}", as_yaml))
    except FileExistsError:
        return False
    except OSError as error:
        raise SetupError(f"Cannot write {file}: {error.strerror}. Use a folder of your own.") from None
    return True
