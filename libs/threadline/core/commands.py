"""What a thread's inbox can hold. Clients send `Command`s; only services send `Notice`s."""

from contextlib import suppress
from typing import Any, Literal, get_args

import msgspec

from threadline.core.messages import flaw_in
from threadline.core.options import NO_OPTIONS, Options, Policy, SetHistory, UseTool, flaw_in_amounts
from threadline.core.steps import Decision, Result
from threadline.core.values import Failure, Record, as_json, check_depth, check_name, digest, encode
from threadline.errors import InvalidError

MAX_REASON_CHARACTERS = 4000
MAX_SECONDS = 10 * 365 * 86400
"""The longest timeout or sleep."""


class Start(Record, frozen=True, tag="start"):
    """Queue a run. `id` names it, and makes a repeat of this command harmless."""

    input: Any
    id: str | None = None
    user: str | None = None
    metadata: dict[str, Any] = {}
    options: Options = NO_OPTIONS

    @property
    def fingerprint(self) -> str:
        """Equal for equal requests, whatever the order of their keys."""
        options = self.options
        if options is not NO_OPTIONS:
            with suppress(msgspec.ValidationError):  # As its thread will read them, where a timeout of 9 is 9.0.
                options = msgspec.json.decode(encode(options), type=Options)
        return digest(msgspec.to_builtins(as_json((self.input, self.user, options)), order="sorted"))


class Answer(Record, frozen=True, tag="answer"):
    """Decide the item `waiting`."""

    waiting: str
    approve: bool | None = None
    text: str | None = None
    resolve: Literal["retry", "fail", "result"] | None = None
    result: Any = None
    arguments: dict[str, Any] | None = None
    tokens: int | None = None
    cost: float | None = None
    by: str | None = None
    reason: str | None = None

    @property
    def decision(self) -> Decision:
        return Decision(*msgspec.structs.astuple(self)[1:])


class Cancel(Record, frozen=True, tag="cancel"):
    run: str


class Pause(Record, frozen=True, tag="pause"):
    """Steps in hand go on to their end, and no other starts."""

    run: str
    by: str | None = None
    reason: str | None = None


class Resume(Record, frozen=True, tag="resume"):
    run: str
    by: str | None = None
    reason: str | None = None


Command = Start | Answer | Cancel | Pause | Resume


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
            if command.options is not NO_OPTIONS:
                _check_options(command.options, command.input)
        case Answer():
            check_name("waiting id", command.waiting)
            check_depth("result", command.result)
            check_depth("arguments", command.arguments)
            _check_signature(command.by, command.reason)
            if (command.tokens, command.cost) != (None, None) and (
                flaw := flaw_in_amounts(command.tokens, command.cost)
            ):
                raise InvalidError(f"A top-up {flaw}.")
        case Cancel():
            check_name("run id", command.run)
        case Pause() | Resume():
            check_name("run id", command.run)
            _check_signature(command.by, command.reason)


def _check_signature(by: str | None, reason: str | None) -> None:
    if by is not None:
        check_name("name in `by`", by)
    if reason is not None and (not isinstance(reason, str) or len(reason) > MAX_REASON_CHARACTERS):
        raise InvalidError(f"A reason is text of at most {MAX_REASON_CHARACTERS} characters.")


def check_seconds(what: str, seconds: object) -> None:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds <= MAX_SECONDS:
        raise InvalidError(f"{what} must be a number of seconds, above 0 and within ten years.")


def _check_options(options: Options, input: object) -> None:
    check_depth("options", msgspec.to_builtins(options, builtin_types=(bytes,), enc_hook=repr))
    if options.timeout is not None:
        check_seconds("`timeout`", options.timeout)
    if options.on_busy not in (None, *get_args(Policy)):
        raise InvalidError(f"`on_busy` is one of {', '.join(get_args(Policy))}.")
    if options.model is not None:
        check_name("model", options.model)
    if any((media.data is None) == (media.url is None) for media in options.attachments):
        raise InvalidError("An attachment has either `data` or `url`.")
    if isinstance(options.action, UseTool) and not isinstance(input, dict):
        raise InvalidError("A tool's arguments must be one JSON object.")
    if isinstance(options.action, SetHistory) and (flaw := flaw_in(options.action.messages)):
        raise InvalidError(flaw)
