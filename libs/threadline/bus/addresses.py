"""The servers that a NATS URL names."""

from urllib.parse import urlsplit

from threadline.errors import SetupError


def servers_in(url: str) -> list[str]:
    """One URL, or several with commas between them."""
    servers = [each.strip() for each in url.split(",") if each.strip()]
    # A comma in a password would otherwise make a host of a part of it, to be looked up and shown in errors.
    forms = {("://" in each, "@" in each) for each in servers}
    if not servers or (len(forms) > 1 and "@" in url):
        raise SetupError(
            "The NATS URL must name a server, or several in the same form with commas between them, such as "
            "nats://USER:PASSWORD@a:4222,nats://USER:PASSWORD@b:4222. Write a comma in a password as %2C."
        )
    return servers


def redact(url: str) -> str:
    """The servers' addresses without their credentials."""
    return ",".join(
        each.rpartition("@")[2] if "@" in each else urlsplit(each).netloc or each for each in servers_in(url)
    )
