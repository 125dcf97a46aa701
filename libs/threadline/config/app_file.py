"""Imports a project's app.py, and turns whatever goes wrong into a message that names the line."""

import io
import os
import re
import sys
import tokenize
import traceback
from pathlib import Path
from types import ModuleType

from threadline.agents import Agent
from threadline.app import App
from threadline.config.files import decode, mistake, read_bytes
from threadline.config.redaction import redact, secrets_in
from threadline.config.variables import read_dotenv
from threadline.errors import SetupError

APP_FILE = "app.py"
MAX_MESSAGE_CHARACTERS = 500


class AppFile:
    """A folder with no app.py has an empty app."""

    def __init__(self, folder: Path) -> None:
        self.file = folder / APP_FILE
        data = read_bytes(self.file)
        self._source = "" if data is None else decode(self.file, data, _declared_encoding(data))
        self.app = App() if data is None else self._app_in(self._import())

    def mistake(self, agent: str, word: str, text: str) -> SetupError:
        """Points at the string `word` that is nearest the agent's name, if this file declares the agent."""
        declared = re.search(rf"Agent\(\s*(?:name\s*=\s*)?['\"]{re.escape(agent)}['\"]", self._source)
        quoted = re.compile(rf"['\"]{re.escape(word)}['\"]")
        if declared is not None:
            found: re.Match[str] | None = quoted.search(self._source, declared.start()) or declared
        else:  # A composition is named at its end, and a workflow by its function.
            name = re.escape(agent)
            named = re.search(rf"named\(\s*['\"]{name}['\"]|def {name}\(", self._source)
            found = named and [named, *quoted.finditer(self._source, 0, named.start())][-1]
        return mistake(self.file, found and self._source.count("\n", 0, found.start()) + 1, text)

    def _import(self) -> ModuleType:
        # Last, so that a user's file, say email.py, cannot stand in for a module that Threadline imports later.
        if str(self.file.parent) not in sys.path:
            sys.path.append(str(self.file.parent))
        module = sys.modules[self.file.stem] = ModuleType(self.file.stem)
        module.__file__ = str(self.file)
        if (zero := self._source.find("\0")) >= 0:
            line = self._source.count("\n", 0, zero) + 1
            raise mistake(self.file, line, "There is a zero byte here. Remove it, and save the file as UTF-8.")
        try:
            # Not through importlib: it cannot read UTF-16, and its cache misses an edit made within the same second.
            exec(compile(self._source, self.file, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            del sys.modules[self.file.stem]
            raise self._explain(error) from None
        return module

    def _app_in(self, module: ModuleType) -> App:
        app = getattr(module, "app", None)
        if isinstance(app, App):
            return app
        agents = ", ".join(name for name, value in vars(module).items() if isinstance(value, Agent))
        mend = f"`app = App({agents or '...'})`, with App imported from threadline."
        if app is None:
            raise mistake(self.file, None, f"It defines no `app`. End it with {mend}")
        assigned = re.search(r"^app\b", self._source, re.MULTILINE)
        line = self._source.count("\n", 0, assigned.start()) + 1 if assigned else None
        raise mistake(self.file, line, f"`app` is of type {type(app).__name__}. Write {mend}")

    def _explain(self, error: BaseException) -> SetupError:
        if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
            return mistake(error.filename, error.lineno, f"{type(error).__name__}: {error.msg}. Correct that line.")
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if self._is_users(frame.filename)]
        file, line = (frames[-1].filename, frames[-1].lineno) if frames else (self.file, None)
        secrets = secrets_in(os.environ) | secrets_in(read_dotenv(self.file.parent))
        said = redact(str(error), secrets)[:MAX_MESSAGE_CHARACTERS].rstrip(".")
        if isinstance(error, SetupError):
            return mistake(file, line, f"{said}.")
        if isinstance(error, SystemExit):
            return mistake(file, line, 'This exits on import. Move it under `if __name__ == "__main__":`.')
        mend = "Correct that line, which runs when the app is imported."
        if isinstance(error, ModuleNotFoundError):
            mend = f"Correct the name, or install its package for {sys.executable}."
        return mistake(file, line, f"{type(error).__name__}: {said}. {mend}")

    def _is_users(self, filename: str) -> bool:
        """A virtual environment may be inside the folder too."""
        path = Path(filename)
        is_ours = path.is_relative_to(Path(__file__).parent.parent)
        return path.is_relative_to(self.file.parent) and "site-packages" not in path.parts and not is_ours


def _declared_encoding(data: bytes) -> str:
    try:
        return tokenize.detect_encoding(io.BytesIO(data).readline)[0]
    except SyntaxError:
        return "utf-8"
