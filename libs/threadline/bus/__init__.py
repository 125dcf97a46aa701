"""Messages and streams, behind one small interface: NATS in production, memory in tests and the simulation."""

from threadline.bus.base import Bus, Consumer, Delivery, Mailbox, Packet, Stored, Stream, Subscription

__all__ = ["Bus", "Consumer", "Delivery", "Mailbox", "Packet", "Stored", "Stream", "Subscription"]
