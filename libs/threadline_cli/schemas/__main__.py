import json
from pathlib import Path
from typing import Annotated, Any

import typer

from threadline_cli.schemas import asyncapi
from threadline_cli.schemas.config_file import config_schema
from threadline_cli.schemas.messages import MESSAGES, message_schema
from threadline_gateway import openapi


def documents() -> dict[str, Any]:
    return {
        "asyncapi.json": asyncapi.document(),
        "openapi.json": openapi.document(),
        "threadline.yaml.json": config_schema(),
        **{f"messages/{name}.json": message_schema(name) for name in MESSAGES},
    }


def main(
    folder: Path, check: Annotated[bool, typer.Option("--check", help="Write nothing. Exit 1 on drift.")] = False
) -> None:
    """Write every schema to FOLDER."""
    wanted = {folder / name: json.dumps(document, indent=2) + "\n" for name, document in documents().items()}
    stale = [file for file, text in wanted.items() if not file.exists() or file.read_text("utf-8") != text]
    left_over = sorted(set(folder.glob("messages/*.json")) - set(wanted))
    if not check:
        for file in stale:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(wanted[file], "utf-8")
        for file in left_over:
            file.unlink()
    elif drifted := stale + left_over:
        raise SystemExit(f"These do not match the code: {', '.join(map(str, drifted))}. Run `make schemas`.")


if __name__ == "__main__":
    typer.run(main)
