"""What a connection to NATS needs besides the URL: certificates, credentials, and where its replies go."""

import base64
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NoReturn, Self

from threadline.errors import SetupError

MAX_CREDENTIALS_BYTES = 1024 * 1024

_NAME = r"[A-Za-z0-9_-]{1,64}"
_CREDENTIALS = re.compile(
    rb"BEGIN NATS USER JWT-+\s+([\w.-]+)\s.*BEGIN USER NKEY SEED-+\s+(SU[A-Z2-7]{56})\b", re.DOTALL
)


@dataclass(frozen=True)
class Access:
    """Each field has a variable: that of `ca_file` is THREADLINE_NATS_CA_FILE."""

    ca_file: str | Path | None = None
    cert_file: str | Path | None = None
    key_file: str | Path | None = None
    credentials_file: str | Path | None = None
    inbox: str | None = None
    """Replies come under `_INBOX.NAME`. By default the name is that of the URL's user."""

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> Self:
        return cls(**{each.name: env.get(_variable(each.name)) or None for each in fields(cls)})

    def inbox_prefix(self, url: str) -> str:
        """A prefix for each user lets the server keep users from reading each other's replies."""
        if self.inbox is not None and not re.fullmatch(_NAME, self.inbox):
            raise SetupError(f"{_variable('inbox')} must be 1 to 64 letters, digits, '-' or '_'.")
        # Without a password, what stands before the `@` is a secret token.
        user = re.match(rf"(?:\w+://)?({_NAME}):(?!//)[^,]*@", url)
        name = self.inbox or (user and user[1])
        return f"_INBOX.{name}" if name else "_INBOX"

    def options(self) -> dict[str, Any]:
        """For nats-py. With any certificate, it refuses a server that offers no TLS before it sends a password."""
        options: dict[str, Any] = {}
        if self.ca_file or self.cert_file or self.key_file:
            options["tls"] = self._tls()
        if self.credentials_file:
            self._credentials()
            # Read at each login, so that a renewed file needs no restart.
            options |= {"user_jwt_cb": lambda: self._credentials()[0], "signature_cb": self._sign}
        return options

    def _credentials(self) -> tuple[bytes, bytes]:
        if not (found := _CREDENTIALS.search(self._read("credentials_file"))):
            self._refuse("credentials_file", "is not a NATS credentials file, with a user's JWT and seed")
        return found[1], found[2]

    def _sign(self, nonce: str) -> bytes:
        import nkeys  # Few need it, and it is slow to import.

        return base64.b64encode(nkeys.from_seed(bytearray(self._credentials()[1])).sign(nonce.encode()))

    def _tls(self) -> ssl.SSLContext:
        for name in ("ca_file", "cert_file", "key_file"):
            if getattr(self, name):
                self._read(name)
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except ssl.SSLError:
            self._refuse("ca_file", "holds no certificate in PEM form")
        if self.cert_file:
            self._identify(context, self.cert_file)
        elif self.key_file:
            self._refuse("key_file", f"needs its certificate. Set {_variable('cert_file')} too")
        return context

    def _identify(self, context: ssl.SSLContext, certificate: str | Path) -> None:
        def refuse_to_ask() -> NoReturn:
            self._refuse("key_file" if self.key_file else "cert_file", "is encrypted. Give a key with no passphrase")

        try:
            context.load_cert_chain(certificate, self.key_file, refuse_to_ask)
        except ssl.SSLError:
            self._refuse("cert_file", f"must be a PEM certificate whose key is in it, or in {_variable('key_file')}")

    def _read(self, name: str) -> bytes:
        try:
            with Path(getattr(self, name)).open("rb") as file:
                return file.read(MAX_CREDENTIALS_BYTES)
        except OSError as error:
            self._refuse(name, f"cannot be read: {error.strerror}")

    def _refuse(self, name: str, problem: str) -> NoReturn:
        raise SetupError(f"{getattr(self, name)} (`{name}`, or {_variable(name)}) {problem}.") from None


def _variable(name: str) -> str:
    return f"THREADLINE_NATS_{name.upper()}"
