"""What a thread's inbox can hold. Clients send `Command`s; only services send `Notice`s."""

import re
from contextlib import suppress
from typing import Any, Literal, get_args

import msgspec

from threadline.core.catalogue import flaw_in_client_tools
from threadline.core.messages import Usage, flaw_in
from threadline.core.options import NO_OPTIONS, Options, Parent, Policy, SetHistory, UseTool
from threadline.core.spending import NO_SHARE, Share, flaw_in_amounts
from threadline.core.steps import Ask, Decision, Ending, Result
from threadline.core.values import Failure, Record, as_json, check_depth, check_name, digest, encode
from threadline.errors import InvalidError

MAX_REASON_CHARACTERS = 4000
MAX_SECONDS = 10 * 365 * 86400
"""The longest timeout or sleep."""

_TRACEPARENT = re.compile("00-(?!0{32})[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


class Start(Record, frozen=True, tag="start"):
    """Queue a run. `id` names it, and makes a repeat of this command harmless."""

    input: Any
    id: str | None = None
    user: str | None = None
    metadata: dict[str, Any] = {}
    options: Options = NO_OPTIONS
    traceparent: str | None = None
    """The W3C trace context that the run continues. Like `metadata`, it is no part of the fingerprint."""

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


class Signal(Record, frozen=True, tag="signal"):
    """Give a workflow a value that it waits for, or will. A repeat with the same `id` is harmless."""

    run: str
    name: str
    value: Any = None
    id: str | None = None


class Fork(Record, frozen=True, tag="fork"):
    """To a new thread: go on from where `thread` was after its event `at`, which is by default its last."""

    thread: str
    at: int | None = None
    message: Any = None
    """In place of the last input up to there. The fork then goes on from that."""
    result: Any = None
    """In place of the last result up to there. The fork then goes on from that."""
    state: dict[str, Any] = {}
    allow_effects: bool = False


Command = Start | Answer | Cancel | Pause | Resume | Signal | Fork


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


class Spawn(Record, frozen=True, tag="spawn"):
    start: Start
    parent: Parent


class Returned(Record, frozen=True, tag="returned"):
    """A child has ended. `unsettled` is what it had set aside for children whose spending it never learnt."""

    run: str
    step: str
    ending: Ending
    usage: Usage
    has_acted: bool = False
    unsettled: Share = NO_SHARE


class Asked(Record, frozen=True, tag="asked"):
    """A child, or one below it, waits for a person."""

    run: str
    step: str
    ask: Ask


class Settled(Record, frozen=True, tag="settled"):
    """What was `Asked` no longer waits. Without a `decision`, nobody answered it."""

    waiting: str
    decision: Decision | None = None


class Wake(Record, frozen=True, tag="wake"):
    """The parent of this imported or restored run has been resumed. A pause that a person asked for stays."""

    run: str


Notice = Report | Alarm | Spawn | Returned | Asked | Settled | Wake


class Letter(Record, frozen=True):
    """What a commit calls for in another thread's inbox."""

    agent: str
    thread: str
    content: Spawn | Returned | Asked | Settled | Wake | Answer | Cancel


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
            if command.traceparent is not None and not _TRACEPARENT.fullmatch(command.traceparent):
                raise InvalidError("`traceparent` must be a W3C trace context of version 00, in lower case.")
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
        case Fork():
            check_name("thread id", command.thread)
            check_depth("edit", (command.message, command.result, command.state))
            if command.message is not None and command.result is not None:
                raise InvalidError("A fork edits a message or a result, and not both.")
        case Cancel():
            check_name("run id", command.run)
        case Signal():
            check_name("run id", command.run)
            check_name("signal's name", command.name)
            check_depth("signal's value", command.value)
            if command.id is not None:
                check_name("signal's id", command.id)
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
    if flaw := flaw_in_client_tools(options.client_tools):
        raise InvalidError(flaw)
    if options.model is not None:
        check_name("model", options.model)
    if any((media.data is None) == (media.url is None) for media in options.attachments):
        raise InvalidError("An attachment has either `data` or `url`.")
    if isinstance(options.action, UseTool) and not isinstance(input, dict):
        raise InvalidError("A tool's arguments must be one JSON object.")
    if isinstance(options.action, SetHistory) and (flaw := flaw_in(options.action.messages)):
        raise InvalidError(flaw)
