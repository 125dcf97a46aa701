import subprocess

from tests.deploy.host import REPOSITORY
from threadline_cli.stack.programs import conda


def test_actionlint_accepts_the_workflows():
    programs = conda.installed("actionlint", "actionlint", "shellcheck") / "bin"
    files = list((REPOSITORY / ".github" / "workflows").iterdir())
    command = [programs / "actionlint", "-shellcheck", programs / "shellcheck", *files]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert files and done.returncode == 0, done.stdout + done.stderr
