"""Finding the bus and connecting to it."""

import dataclasses
import os
from pathlib import Path

import msgspec

from threadline.bus.access import Access
from threadline.bus.nats import NatsBus
from threadline.client.blocking import BlockingClient
from threadline.client.client import Client
from threadline.errors import SetupError
from threadline.store import Store
from threadline.store.subjects import DEFAULT_NAMESPACE, DEFAULT_TENANT

STACK_FILE = Path(".threadline", "stack.json")


class Location(msgspec.Struct, frozen=True):
    nats_url: str
    database_url: str | None = None
    gateway_url: str | None = None
    namespace: str = DEFAULT_NAMESPACE
    pid: int | None = None
    """That of `threadline dev`, if this is a local stack."""


def locate(folder: Path | None = None) -> Location:
    """The bus in THREADLINE_NATS_URL, else that of `threadline dev` in this folder or one above it."""
    if url := os.environ.get("THREADLINE_NATS_URL"):
        return Location(url, os.environ.get("THREADLINE_DATABASE_URL") or None, namespace=_namespace())
    folder = (folder or Path.cwd()).resolve()
    for parent in (folder, *folder.parents):
        try:
            return msgspec.json.decode((parent / STACK_FILE).read_bytes(), type=Location)
        except FileNotFoundError:
            continue
        except (OSError, msgspec.DecodeError) as error:
            raise SetupError(f"Cannot read {parent / STACK_FILE}: {error}. Restart `threadline dev`.") from None
    raise SetupError("No stack is running here. Start one with `threadline dev`, or set THREADLINE_NATS_URL.")


def _namespace() -> str:
    return os.environ.get("THREADLINE_NAMESPACE") or DEFAULT_NAMESPACE


class Connection:
    """Gives a `Client` to `async with`, and a `BlockingClient` to `with`."""

    def __init__(self, url: str | None, namespace: str | None, tenant: str, access: Access | None = None) -> None:
        self._access = access
        self._url = url
        self._namespace = namespace
        self._tenant = tenant

    async def __aenter__(self) -> Client:
        location = Location(self._url, namespace=_namespace()) if self._url else locate()
        self._bus = await NatsBus.connect(location.nats_url, "threadline-client", access=self._access)
        try:
            return Client(Store(self._bus, self._namespace or location.namespace), self._tenant)
        except BaseException:
            await self._bus.close()
            raise

    async def __aexit__(self, *_: object) -> None:
        await self._bus.close()

    def __enter__(self) -> BlockingClient:
        self._blocking = BlockingClient(self)
        return self._blocking

    def __exit__(self, *_: object) -> None:
        self._blocking.close()


def connect(
    url: str | None = None,
    *,
    namespace: str | None = None,
    tenant: str = DEFAULT_TENANT,
    ca_file: str | Path | None = None,
    cert_file: str | Path | None = None,
    key_file: str | Path | None = None,
    credentials_file: str | Path | None = None,
    inbox: str | None = None,
) -> Connection:
    """Connect to the NATS server at `url`, or to the one that `locate` finds. Use it in `async with` or `with`.

    `ca_file` is by default THREADLINE_NATS_CA_FILE, and so on for those after it.
    """
    given = dataclasses.asdict(Access(ca_file, cert_file, key_file, credentials_file, inbox))
    access = dataclasses.replace(Access.from_environment(os.environ), **{k: v for k, v in given.items() if v})
    return Connection(url, namespace, tenant, access)
