import functools
import hashlib
import http.server
import io
import os
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from threadline.errors import SetupError
from threadline_cli.stack import programs
from threadline_cli.stack.programs import cache, debian, release


def announcing(version):
    return f"#!/bin/sh\necho '{version}'\n"


def write_program(path, output):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(announcing(output))
    path.chmod(0o755)
    return path


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A machine with no programs that is not Debian, and the folder of a release that is served to it on loopback."""
    folder = tmp_path / "releases" / release.VERSION
    folder.mkdir(parents=True)
    archive = folder / f"{release.build_name()}.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        for name, text in {"README.md": "Read me.", "nats-server": announcing("nats-server: v2.15.1")}.items():
            member = tarfile.TarInfo(f"{release.build_name()}/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
    (folder / "SHA256SUMS").write_text(f"{'0' * 64}  another.zip\n{checksum}  {archive.name}\n")

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("THREADLINE_NATS_RELEASES", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("THREADLINE_CACHE_DIR", str(tmp_path / "cache"))
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
        monkeypatch.delenv("THREADLINE_NATS_SERVER", raising=False)
        monkeypatch.delenv("THREADLINE_POSTGRES_BIN", raising=False)
        monkeypatch.setattr(debian, "is_this_system", lambda: False)
        yield folder
        server.shutdown()


def test_the_release_is_installed_once_and_then_needs_no_network(published, tmp_path):
    program = programs.nats_server()
    assert program.is_relative_to(tmp_path / "cache")
    assert program.read_text() == announcing("nats-server: v2.15.1")
    (published / "SHA256SUMS").unlink()
    assert programs.nats_server() == program


def test_a_download_that_does_not_match_its_checksum_is_not_installed(published, tmp_path):
    with (published / f"{release.build_name()}.tar.gz").open("ab") as archive:
        archive.write(b"\0")
    with pytest.raises(SetupError, match="does not match its published checksum"):
        programs.nats_server()
    assert list((tmp_path / "cache" / "nats-server").iterdir()) == []


def test_a_failed_download_says_how_to_do_without_it(published):
    (published / "SHA256SUMS").unlink()
    with pytest.raises(SetupError, match=r"(?s)HTTP 404.*THREADLINE_NATS_SERVER"):
        programs.nats_server()


def test_a_machine_with_no_build_is_told_so(published, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "vax")
    with pytest.raises(SetupError, match="no build for this machine"):
        programs.nats_server()


def test_an_oversized_download_is_refused(published, monkeypatch):
    monkeypatch.setattr(release, "MAX_DOWNLOAD_BYTES", 10)
    with pytest.raises(SetupError, match="larger than"):
        programs.nats_server()


def test_debian_falls_back_on_the_release_when_apt_cannot_be_run(published, monkeypatch):
    monkeypatch.setattr(debian, "is_this_system", lambda: True)
    monkeypatch.setattr("platform.freedesktop_os_release", dict)
    assert programs.nats_server().read_text() == announcing("nats-server: v2.15.1")


@pytest.mark.parametrize(("version", "is_used"), [("2.9.10", False), ("2.14.0", True), ("3.0.0", True)])
def test_nats_on_path_is_used_only_if_new_enough(published, tmp_path, version, is_used):
    on_path = write_program(tmp_path / "bin" / "nats-server", f"nats-server: v{version}")
    assert (programs.nats_server() == on_path) == is_used


def test_the_setting_wins_over_path_and_is_never_silently_passed_over(published, tmp_path, monkeypatch):
    write_program(tmp_path / "bin" / "nats-server", "nats-server: v2.15.0")
    chosen = write_program(tmp_path / "chosen", "nats-server: v2.14.0")
    monkeypatch.setenv("THREADLINE_NATS_SERVER", str(chosen))
    assert programs.nats_server() == chosen
    write_program(chosen, "nats-server: v2.10.1")
    with pytest.raises(SetupError, match=r"THREADLINE_NATS_SERVER .* is version 2\.10\. .* 2\.14 or later"):
        programs.nats_server()
    monkeypatch.setenv("THREADLINE_POSTGRES_BIN", str(tmp_path / "nowhere"))
    with pytest.raises(SetupError, match=r"THREADLINE_POSTGRES_BIN .* not a program"):
        programs.postgres_bin()


def test_postgres_on_path_is_used_only_with_pgvector(published, tmp_path):
    cached = cache.installed("postgres-18", lambda folder: None) / "bin"
    write_program(tmp_path / "bin" / "postgres", "postgres (PostgreSQL) 17.2")
    write_program(tmp_path / "bin" / "initdb", "initdb (PostgreSQL) 17.2")
    write_program(tmp_path / "bin" / "pg_config", tmp_path)
    assert programs.postgres_bin() == cached
    (tmp_path / "extension").mkdir()
    (tmp_path / "extension" / "vector.control").touch()
    assert programs.postgres_bin() == tmp_path / "bin"


def test_installers_that_start_together_install_once(published):
    together = threading.Barrier(4)
    installs = []

    def install(folder):
        installs.append(folder)
        release.install(folder)

    def want(_):
        together.wait()
        return os.access(cache.installed("shared", install) / "nats-server", os.X_OK)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(want, range(4)))
    assert len(installs) == 1


def test_an_interrupted_install_is_done_again_from_nothing(published):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.installed("program", interrupted)
    folder = cache.installed("program", lambda folder: (folder / "whole").touch())
    assert (folder / "whole").exists()
    assert not (folder / "half").exists()
