"""The events that give names to points in a thread. Each thread has one journal of them."""

from threadline.core.values import Record

KIND = "checkpoints"


class CheckpointSaved(Record, frozen=True, tag="checkpoint.saved"):
    name: str
    event: int


class CheckpointDeleted(Record, frozen=True, tag="checkpoint.deleted"):
    name: str


CheckpointEvent = CheckpointSaved | CheckpointDeleted
