"""What every service that writes to Postgres must know about it."""

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from threadline.errors import SetupError

# With these, a server that vanishes without a word is noticed within about 30 s. The URL can set others.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}


def connection_string(url: str, service: str) -> str:
    """Checks the URL here, since libpq's complaints about a malformed one quote it, password and all."""
    try:
        given = conninfo_to_dict(url)
        ports = str(given.get("port", "")).replace(",", "")
        if "@" not in str(given.get("host", "")) and (not ports or ports.isdecimal()):
            settings = {"application_name": f"threadline-{service}", **_DEFAULTS, **given, "client_encoding": "UTF8"}
            return make_conninfo("", **settings)
    except (psycopg.Error, UnicodeError):
        pass
    raise SetupError(
        "THREADLINE_DATABASE_URL is malformed. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with any punctuation in the password percent-encoded."
    )


def without_nul(json: bytes) -> bytes:
    """Postgres text cannot hold U+0000, so it becomes U+FFFD. An escaped backslash before `u0000` is left alone."""
    if rb"\u0000" not in json:
        return json
    return rb"\\".join(part.replace(rb"\u0000", "\ufffd".encode()) for part in json.split(rb"\\"))
