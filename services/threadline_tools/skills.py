"""Skills: folders of instructions that a model knows by name, and reads only when it needs them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from threadline.config.document import Document
from threadline.config.files import decode, mistake, read_bytes, suggest
from threadline.config.front_matter import split_front_matter
from threadline.errors import SetupError
from threadline.tools import Tool, tool

SKILL_FILE = "SKILL.md"

MAX_SKILLS = 200
MAX_DEPTH = 4
"""How far below a given folder a skill may be."""
MAX_FOLDERS = 5000
"""How many are looked in, below each given folder and within each skill."""
MAX_NAME_CHARACTERS = 64
MAX_DESCRIPTION_CHARACTERS = 1024
MAX_FILE_BYTES = 256 * 1024
MAX_FILES_LISTED = 200

_NOT_BUNDLED = ("node_modules", "__pycache__")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    folder: Path
    """With its symbolic links resolved."""

    def locate(self, path: str) -> Path | None:
        """None unless `path` is one of the skill's files. Hidden ones, such as `.env`, are not."""
        try:
            file = (self.folder / path).resolve()
            parts = file.relative_to(self.folder).parts
            return file if not Path(path).is_absolute() and all(map(_is_visible, parts)) and file.is_file() else None
        except (OSError, RuntimeError, ValueError):  # Outside the folder, a loop of links, or no valid path.
            return None

    def files(self) -> Iterator[str]:
        for parent, folders, names in islice(os.walk(self.folder), MAX_FOLDERS):
            folders[:] = sorted(filter(_is_visible, folders))
            paths = (Path(parent, name).relative_to(self.folder).as_posix() for name in sorted(names))
            yield from (path for path in paths if path.lower() != SKILL_FILE.lower() and self.locate(path))


def skill_tools(folders: Iterable[str | Path], base: Path) -> dict[str, Tool[..., Any]]:
    """The tools that serve every skill in `folders`, which are relative to `base`."""
    skills = skills_in(folders, base)
    menu = "\n".join(f"- {skill.name}: {skill.description}" for skill in skills.values())
    purpose = "Load a skill's instructions. When a task matches a skill, load it first and follow it."

    @tool(read_only=True, description=f"{purpose} The skills are:\n{menu}")
    def load_skill(name: str) -> str:
        skill = _named(skills, name)
        lines = [f"- {path}" for path in islice(skill.files(), MAX_FILES_LISTED + 1)]
        if len(lines) > MAX_FILES_LISTED:
            lines[-1] = "- and more"
        return "\n".join([skill.body, "", "Files for read_skill_file:", *lines]) if lines else skill.body

    @tool(read_only=True)
    def read_skill_file(name: str, path: str) -> str:
        """Read a text file that comes with a skill.

        Args:
            name: The skill's name.
            path: Relative to the skill's folder, as load_skill lists it.
        """
        if (file := _named(skills, name).locate(path.replace("\\", "/"))) is None:
            raise LookupError(f"{name} has no file {path[:200]!r}. Give a path that load_skill lists.")
        return _bundled_text(file, path)

    return {each.name: each for each in (load_skill, read_skill_file)} if skills else {}


def skills_in(folders: Iterable[str | Path], base: Path) -> dict[str, Skill]:
    return discover(base / Path(folder).expanduser() for folder in folders)


def discover(folders: Iterable[Path]) -> dict[str, Skill]:
    skills: dict[str, Skill] = {}
    for folder in folders:
        if not (files := list(_skill_files(folder))):
            advice = f"Give each skill a folder with a {SKILL_FILE}, at most {MAX_DEPTH} levels down."
            raise mistake(folder, None, f"There is no skill here. {advice}")
        for file in files:
            skill = _read_skill(file)
            if (first := skills.setdefault(skill.name, skill)) != skill:
                raise mistake(file, None, f"The skill in {first.folder} is also named {skill.name!r}. Rename one.")
            if len(skills) > MAX_SKILLS:
                raise mistake(folder, None, f"An agent may have {MAX_SKILLS} skills. Name fewer folders.")
    return skills


def _skill_files(root: Path) -> Iterator[Path]:
    if not root.is_dir():
        raise mistake(root, None, "There is no such folder of skills. Create it, or correct the agent's `skills`.")
    # Links are followed, since that is how people share a skill between projects. The depth ends any loop.
    for count, (parent, folders, names) in enumerate(os.walk(root, followlinks=True)):
        if count == MAX_FOLDERS:
            raise mistake(root, None, f"It holds over {MAX_FOLDERS} folders. Name the one that has the skills.")
        found = min((name for name in names if name.lower() == SKILL_FILE.lower()), default=None)
        is_last = found or len(Path(parent).relative_to(root).parts) == MAX_DEPTH
        folders[:] = [] if is_last else sorted(filter(_is_visible, folders))
        if found:
            yield Path(parent, found)


def _read_skill(file: Path) -> Skill:
    folder = file.parent.resolve()
    if not Path(os.path.realpath(file)).is_relative_to(folder) or not file.is_file():
        raise mistake(file, None, "It must be a file within the skill's folder. To share a skill, link the folder.")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise mistake(file, None, f"It is over the limit of {MAX_FILE_BYTES} bytes. Move detail to files beside it.")
    front = split_front_matter(decode(file, read_bytes(file) or b""))
    if front is None or front.body is None:
        raise mistake(file, 1, "A skill begins with its `name` and `description`, between two lines of ---.")
    header = Document(file, front.header)
    name = _field(header, "name", MAX_NAME_CHARACTERS, default=folder.name)
    return Skill(name, _field(header, "description", MAX_DESCRIPTION_CHARACTERS), front.body.strip(), folder)


def _field(header: Document, key: str, limit: int, default: str = "") -> str:
    value = header.data.get(key) or default
    if not isinstance(value, str):
        raise header.mistake((key,), f"{key} must be text. Put it in quotes.")
    if not (line := " ".join(value.split())):
        raise header.mistake((key,), f"The skill has no {key}. Add `{key}: ...` to its front matter.")
    if len(line) > limit:
        raise header.mistake((key,), f"{key} is over the limit of {limit} characters. Shorten it.")
    return line


def _named(skills: Mapping[str, Skill], name: str) -> Skill:
    if name not in skills:
        raise LookupError(f"There is no skill {name[:100]!r}. {suggest(name[:100], skills)}")
    return skills[name]


def _bundled_text(file: Path, path: str) -> str:
    """Errors name it by `path`, since where the skill is kept is none of the model's business."""
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_FILE_BYTES} bytes.")
    try:
        if "\0" not in (text := decode(file, read_bytes(file) or b"")):
            return text
    except SetupError:
        pass
    raise ValueError(f"{path} cannot be read as UTF-8 or UTF-16 text.")


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _NOT_BUNDLED
