"""What NATS's refusals mean, in words that say what to do."""

import ssl
from typing import Any

import nats.errors

from threadline.bus.access import Access
from threadline.bus.base import WrongSequenceError
from threadline.bus.jetstream import Reply
from threadline.errors import SetupError, StoreFullError, UnavailableError

_WRONG_SEQUENCE = 10071
WRITE_UNDER_WAY = 10164
_FULL = (10023, 10028, 10047, 10002)
_STORE_FAILED = 10077
NO_MESSAGE = (10037, 10043, 10057)
NO_STREAM = 10059
NAME_IN_USE = 10058
_NO_CLUSTER = 10074


def why_not(error: Exception, server: dict[str, Any], access: Access) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate is not trusted ({error.verify_message.rstrip('.')}). "
            "THREADLINE_NATS_CA_FILE must hold its CA, and the URL a host that it names"
        )
    if isinstance(error, nats.errors.SecureConnWantedError):
        return "it offers no TLS, which a `tls://` URL or a certificate in the settings asks for"
    if "authorization violation" in str(error).lower():
        return f"{error}. Check the user and password in the URL, or THREADLINE_NATS_CREDENTIALS_FILE"
    reason = str(error) or "it did not answer"
    if server.get("tls_verify"):
        wanted = "a client certificate from a CA that it trusts" if access.cert_file else "a client certificate"
        return f"{reason}. It asks for {wanted}, in THREADLINE_NATS_CERT_FILE and THREADLINE_NATS_KEY_FILE"
    return reason


def explain(reply: Reply) -> Exception:
    assert reply.error is not None
    code, text = reply.error.err_code, reply.error.description
    if code == _WRONG_SEQUENCE:
        return WrongSequenceError(text)
    if code in _FULL or (code == _STORE_FAILED and "maximum" in text):
        return StoreFullError(f"The store is full ({text}). Give NATS more room; nothing stored is lost.")
    if code == _NO_CLUSTER:
        return SetupError("This NATS server is not part of a cluster, so THREADLINE_STREAM_REPLICAS must be 1.")
    if code == NO_STREAM:
        return UnavailableError("Threadline's streams do not exist on this bus. Start a service, which creates them.")
    return UnavailableError(f"NATS refused the request: {text} ({code}).")
