"""What a thread's inbox can hold. Clients send `Command`s; only services send `Notice`s."""

from typing import Any, Literal

import msgspec

from threadline.core.steps import Decision, Result
from threadline.core.values import Failure, Record, check_depth, check_name, digest, encode
from threadline.errors import InvalidError


class Start(Record, frozen=True, tag="start"):
    """Queue a run. `id` names it, and makes a repeat of this command harmless."""

    input: Any
    id: str | None = None
    user: str | None = None
    metadata: dict[str, Any] = {}

    @property
    def fingerprint(self) -> str:
        """Equal for equal requests, whatever the order of their keys."""
        return digest(msgspec.to_builtins(msgspec.json.decode(encode((self.input, self.user))), order="sorted"))


class Answer(Record, frozen=True, tag="answer"):
    """Decide the item `waiting`."""

    waiting: str
    approve: bool | None = None
    text: str | None = None
    resolve: Literal["retry", "fail", "result"] | None = None
    result: Any = None

    @property
    def decision(self) -> Decision:
        return Decision(self.approve, self.text, self.resolve, self.result)


class Cancel(Record, frozen=True, tag="cancel"):
    run: str


Command = Start | Answer | Cancel


class Report(Record, frozen=True, tag="report"):
    """How an attempt ended: with a `result` or with an `error`."""

    run: str
    step: str
    attempt: int
    result: Result | None = None
    error: Failure | None = None


class Alarm(Record, frozen=True, tag="alarm"):
    run: str
    step: str
    due: float


Notice = Report | Alarm

_commands = msgspec.json.Decoder(Command)
_notices = msgspec.json.Decoder(Notice)


def parse(data: bytes, *, internal: bool = False) -> Command | Notice:
    """Decode and check one inbox message, or raise `InvalidError`."""
    try:
        command: Command | Notice = (_notices if internal else _commands).decode(data)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InvalidError(f"The command is malformed: {str(error)[:300]}.") from None
    except RecursionError:
        raise InvalidError("The command nests too deeply.") from None
    check(command)
    return command


def serialise(command: Command | Notice) -> bytes:
    """Check and encode a command, or raise `InvalidError`."""
    check(command)
    try:
        return encode(command)
    except (TypeError, UnicodeError, RecursionError) as error:
        raise InvalidError(f"The request cannot be written as JSON: {error}.") from None


def check(command: Command | Notice) -> None:
    match command:
        case Start():
            if command.id is not None:
                check_name("run id", command.id)
            if command.user is not None:
                check_name("user", command.user)
            check_depth("input", command.input)
            check_depth("metadata", command.metadata)
        case Answer():
            check_name("waiting id", command.waiting)
            check_depth("result", command.result)
        case Cancel():
            check_name("run id", command.run)
