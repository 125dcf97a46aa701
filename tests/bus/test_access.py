"""TLS and credentials, against real servers."""

import base64
import binascii
import json
import os
from contextlib import contextmanager

import nkeys
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

import threadline
from threadline.bus.access import Access
from threadline.bus.nats import NatsBus
from threadline.errors import SetupError, UnavailableError
from threadline_cli.stack import programs
from threadline_cli.stack.child import Child
from threadline_cli.stack.waiting import wait_until


@contextmanager
def server(folder, config):
    (folder / "nats.conf").write_text(f'listen: "127.0.0.1:-1"\nports_file_dir: "."\n{config}')
    child = Child([programs.nats_server(), "--config", "nats.conf"], cwd=folder)
    try:
        ports = folder / f"nats-server_{child.pid}.ports"
        assert wait_until(lambda: ports.exists() and ports.read_text(), 30)
        yield json.loads(ports.read_text())["nats"][0].partition("://")[2]
    finally:
        child.kill()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    for prefix in "", "other-":
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / f"{prefix}ca")
        issued = authority.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(folder / f"{prefix}cert")
        issued.private_key_pem.write_to_path(folder / f"{prefix}key")
    key = serialization.load_pem_private_key((folder / "key").read_bytes(), None)
    locked = serialization.BestAvailableEncryption(b"secret")
    (folder / "locked").write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, locked)
    )
    (folder / "empty").touch()
    return lambda **names: {f"{kind}_file": folder / name for kind, name in names.items()}


@pytest.fixture(scope="module")
def address(files):
    config = "tls {cert_file: cert, key_file: key, ca_file: ca, verify: true}\nauthorization {user: ann, password: pw}"
    with server(files(ca="ca")["ca_file"].parent, config) as address:
        yield address


async def test_arguments_come_before_the_environment(address, files, monkeypatch):
    for name, path in files(ca="other-ca", cert="cert", key="key").items():
        monkeypatch.setenv(f"THREADLINE_NATS_{name.upper()}", str(path))
    async with threadline.connect(f"tls://ann:pw@{address}", **files(ca="ca")) as client:
        assert client.store.bus.mailbox().subject.startswith("_INBOX.ann.")


@pytest.mark.parametrize(
    ("login", "names", "message"),
    [
        ("ann:pw", {}, "not trusted.*THREADLINE_NATS_CA_FILE"),
        ("ann:pw", {"ca": "other-ca", "cert": "cert", "key": "key"}, "not trusted"),
        ("ann:pw", {"ca": "ca"}, "asks for a client certificate, in THREADLINE_NATS_CERT_FILE"),
        ("ann:pw", {"ca": "ca", "cert": "other-cert", "key": "other-key"}, "from a CA that it trusts"),
        ("ann:hunter2", {"ca": "ca", "cert": "cert", "key": "key"}, "Check the user and password"),
    ],
)
async def test_a_refusal_says_what_to_set(address, files, login, names, message):
    with pytest.raises(UnavailableError, match=message) as caught:
        await NatsBus.connect(f"nats://{login}@{address}", patience=1.5, access=Access(**files(**names)))
    assert login not in str(caught.value)


async def test_with_a_certificate_it_will_not_speak_in_the_clear(nats_url, files):
    with pytest.raises(UnavailableError, match="offers no TLS"):
        await NatsBus.connect(nats_url, patience=1.5, access=Access(**files(ca="ca")))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"ca": "missing"}, r"missing \(`ca_file`, or THREADLINE_NATS_CA_FILE\) cannot be read: No such file"),
        ({"ca": "."}, "cannot be read: Is a directory"),
        ({"ca": "empty"}, "holds no certificate"),
        ({"ca": "key"}, "holds no certificate"),
        ({"key": "key"}, "Set THREADLINE_NATS_CERT_FILE too"),
        ({"cert": "cert"}, "whose key is in it"),
        ({"cert": "cert", "key": "other-key"}, "whose key is in it"),
        ({"cert": "cert", "key": "locked"}, "is encrypted"),
        ({"credentials": "key"}, "is not a NATS credentials file"),
    ],
)
def test_a_wrong_file_is_named(files, names, message):
    with pytest.raises(SetupError, match=message):
        Access(**files(**names)).options()


@pytest.mark.parametrize(
    ("url", "prefix"),
    [
        ("nats://llm:pw@a:1,nats://llm:pw@b:1", "_INBOX.llm"),
        ("llm:pw@a", "_INBOX.llm"),
        ("nats://token@a:1", "_INBOX"),
        ("nats://a:1,nats://token@b:1", "_INBOX"),
        ("nats://a.b:pw@c", "_INBOX"),
    ],
)
def test_replies_come_under_the_users_name_and_never_under_a_token(url, prefix):
    assert Access().inbox_prefix(url) == prefix
    with pytest.raises(SetupError, match="THREADLINE_NATS_INBOX"):
        Access(inbox="a.>").inbox_prefix(url)


class Identity:
    """An operator, an account or a user, as NATS's tools would make it."""

    def __init__(self, prefix):
        raw = bytes([nkeys.PREFIX_BYTE_SEED | prefix >> 5, (prefix & 31) << 3]) + os.urandom(32)
        self.seed = base64.b32encode(raw + binascii.crc_hqx(raw, 0).to_bytes(2, "little")).decode().rstrip("=")
        self._pair = nkeys.from_seed(bytearray(self.seed.encode()))
        self.id = self._pair.public_key.decode()

    def vouch_for(self, other, kind, **claims):
        def encoded(data):
            return base64.urlsafe_b64encode(data).decode().rstrip("=")

        body = {"iss": self.id, "sub": other.id, "nats": {"type": kind, "version": 2, **claims}}
        text = ".".join(encoded(json.dumps(each).encode()) for each in ({"typ": "JWT", "alg": "ed25519-nkey"}, body))
        return f"{text}.{encoded(self._pair.sign(text.encode()))}"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
async def test_a_credentials_file_logs_in(tmp_path, newline):
    operator, account, user = map(
        Identity, (nkeys.PREFIX_BYTE_OPERATOR, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_USER)
    )
    unlimited = {"subs": -1, "data": -1, "payload": -1}
    (file := tmp_path / "ann.creds").write_text(
        f"\ufeff-----BEGIN NATS USER JWT-----\n{account.vouch_for(user, 'user', **unlimited)}\n"
        "------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed}\n------END USER NKEY SEED------\n",
        newline=newline,
    )
    config = {
        "operator": operator.vouch_for(operator, "operator"),
        "resolver": "MEMORY",
        "resolver_preload": {account.id: operator.vouch_for(account, "account", limits={**unlimited, "conn": -1})},
    }
    with server(tmp_path, "\n".join(f"{key}: {json.dumps(value)}" for key, value in config.items())) as address:
        async with threadline.connect(f"nats://{address}", credentials_file=file, inbox="ann") as client:
            assert client.store.bus.is_connected
        with pytest.raises(UnavailableError, match="THREADLINE_NATS_CREDENTIALS_FILE"):
            await NatsBus.connect(f"nats://{address}", patience=1)
