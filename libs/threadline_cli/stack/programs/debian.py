"""Unpacks nats-server from Debian testing's signed package, without root and without touching the system's apt state.

Debian's stable releases carry versions that are too old. Testing's binary needs nothing but the C library.
"""

import platform
import shutil
import tempfile
from pathlib import Path

from threadline.errors import SetupError
from threadline_cli.stack.programs.cache import run_installer

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def is_this_system() -> bool:
    try:
        return platform.freedesktop_os_release()["ID"] == "debian" and KEYRING.exists()
    except OSError:
        return False


def install(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        (scratch / "lists" / "partial").mkdir(parents=True)
        (scratch / "sources.list").write_text(f"deb [signed-by={KEYRING}] {_mirror()} testing main\n")
        # Read after the system's own configuration: its proxies still apply, but its update hooks do not run.
        (scratch / "apt.conf").write_text(f"""
            Dir::Etc::SourceList "{scratch}/sources.list";
            Dir::Etc::SourceParts "-";
            Dir::State::Lists "{scratch}/lists";
            Dir::State::Status "/dev/null";
            Dir::Cache "{scratch}";
            Acquire::Languages "none";
            #clear APT::Update;
            APT::Update::Error-Mode "any";
        """)
        apt = ["apt-get", "--quiet", "--config-file", str(scratch / "apt.conf")]
        run_installer("read Debian testing's package list", [*apt, "update"])
        run_installer("download Debian's nats-server", [*apt, "download", "nats-server"], cwd=scratch)
        run_installer("unpack Debian's nats-server", ["dpkg-deb", "--extract", *scratch.glob("*.deb"), scratch / "deb"])
        program = next(scratch.glob("deb/usr/*bin/nats-server"), None)
        if program is None:
            raise SetupError("Debian's nats-server package holds no nats-server program.")
        shutil.copy(program, folder / "nats-server")


def _mirror() -> str:
    """The mirror that this machine takes its own release from."""
    release = platform.freedesktop_os_release().get("VERSION_CODENAME")
    command = ["apt-get", "indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"]
    sources = [line.split() for line in run_installer("read apt's sources", command).splitlines()]
    for suite, address in sources:
        if suite in (release, "stable", "testing") and address.rstrip("/").endswith("/debian"):
            return address
    return "https://deb.debian.org/debian/"
