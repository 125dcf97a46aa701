"""Talking to agents from Python."""

from threadline.client.blocking import BlockingClient
from threadline.client.client import Client
from threadline.client.connecting import Location, connect, locate

__all__ = ["BlockingClient", "Client", "Location", "connect", "locate"]
