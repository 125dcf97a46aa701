"""Downloads nats-server from its makers' release and checks it against the release's checksums."""

import hashlib
import io
import os
import platform
import tarfile
from pathlib import Path

from threadline.errors import SetupError

VERSION = "v2.15.1"
RELEASES = "https://github.com/nats-io/nats-server/releases/download"
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
MAX_DOWNLOAD_BYTES = 100 * 2**20
SILENCE_SECONDS = 30


def build_name() -> str:
    machine = platform.machine().lower()
    return f"nats-server-{VERSION}-{platform.system().lower()}-{ARCHITECTURES.get(machine, machine)}"


def install(folder: Path) -> None:
    releases = os.environ.get("THREADLINE_NATS_RELEASES") or RELEASES
    file = f"{build_name()}.tar.gz"
    listed = _download(releases, "SHA256SUMS").decode(errors="replace").split()
    checksums = dict(zip(listed[1::2], listed[::2], strict=False))
    if file not in checksums:
        raise SetupError(f"nats-server {VERSION} has no build for this machine: its checksums do not list {file}.")
    archive = _download(releases, file)
    if hashlib.sha256(archive).hexdigest() != checksums[file]:
        raise SetupError(f"{file} does not match its published checksum, so it was not installed.")
    (folder / "nats-server").write_bytes(_program_in(archive))
    (folder / "nats-server").chmod(0o755)


def _program_in(archive: bytes) -> bytes:
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for member in tar:
            if Path(member.name).name == "nats-server" and (program := tar.extractfile(member)):
                return program.read()
    raise SetupError(f"The archive of nats-server {VERSION} holds no nats-server program.")


def _download(releases: str, file: str) -> bytes:
    import httpx

    body = bytearray()
    try:
        url = f"{releases.rstrip('/')}/{VERSION}/{file}"
        with httpx.stream("GET", url, follow_redirects=True, timeout=SILENCE_SECONDS) as response:
            if not response.is_success:
                raise SetupError(f"Could not download {file} of nats-server {VERSION}: HTTP {response.status_code}.")
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_DOWNLOAD_BYTES:
                    raise SetupError(f"{file} is larger than {MAX_DOWNLOAD_BYTES // 2**20} MiB, so it was refused.")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise SetupError(f"Could not download {file} of nats-server {VERSION}: {error}") from None
    return bytes(body)
