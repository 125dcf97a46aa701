"""What the tests of agents, tools, memory and the dashboard share."""

import html
import re

OWN = {"sec-fetch-site": "same-origin"}


def words(reply, id="main"):
    """The text of a page from the element `id` on, on one line."""
    rest = reply.text.partition(f'id="{id}"')[2].partition(">")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", rest)).split())


def bearer(secret):
    return {"authorization": f"Bearer {secret}"}
