"""From a caller's arguments to the command that starts a run."""

import math
import mimetypes
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from threadline.core.commands import Start
from threadline.core.messages import Media, Message, Text, ToolSchema
from threadline.core.options import NO_OPTIONS, Action, Options, Policy
from threadline.core.spending import Budget
from threadline.core.values import MAX_VALUE_BYTES
from threadline.errors import InvalidError, SetupError, TooLargeError
from threadline.outputs import schema_of


class Naming(TypedDict, total=False):
    """What every run takes."""

    thread: str | None
    id: str | None
    user: str | None
    metadata: Mapping[str, Any] | None
    on_busy: Policy | None
    timeout: float | None
    state: Mapping[str, Any] | None


class Asking(Naming, total=False):
    """What a run that calls the model takes too."""

    attachments: Sequence[Media | Path]
    model: str | None
    params: Mapping[str, Any] | None
    output: Any
    budget: Budget | None
    client_tools: Sequence[ToolSchema | Mapping[str, Any]]


def make_start(input: Any, arguments: Asking | Naming, new_id: str, action: Action | None = None) -> Start:
    given: dict[str, Any] = dict(arguments)
    if unknown := given.keys() - Asking.__optional_keys__:
        raise TypeError(f"Unexpected argument {min(unknown)!r}.")
    if not isinstance(given.get("budget"), Budget | None):
        raise InvalidError("`budget` must be a Budget, such as budget=Budget(tokens=100_000).")
    if not isinstance(given.get("state"), Mapping | None):
        raise InvalidError("`state` must be a dict of the keys to set.")
    options = Options(
        attachments=tuple(map(_media, given.get("attachments") or ())),
        model=given.get("model"),
        params=dict(given.get("params") or {}),
        output_schema=None if given.get("output") is None else schema_of(given["output"]),
        action=action,
        on_busy=given.get("on_busy"),
        budget=given.get("budget"),
        timeout=given.get("timeout"),
        state=dict(given.get("state") or {}),
        client_tools=_client_tools(given.get("client_tools") or ()),
    )
    if options.model or options.params:
        _check_for_model(options)
    id = new_id if given.get("id") is None else given["id"]
    metadata = dict(given.get("metadata") or {})
    return Start(input, id, given.get("user"), metadata, NO_OPTIONS if options == NO_OPTIONS else options)


def _check_for_model(options: Options) -> None:
    """Here, since what is sent is stored for good."""
    # The config's modules are slow to import, and most callers choose neither.
    from threadline.config.models import parse_model
    from threadline.config.values import typed_params

    try:
        typed_params(options.params)
        if isinstance(options.model, str):
            parse_model(options.model)
    except SetupError as error:
        raise InvalidError(str(error)) from None
    except ValueError as error:
        raise InvalidError(f"`params` {error}.") from None
    except RecursionError:
        raise InvalidError("`params` nest too deeply. Flatten them.") from None


def _client_tools(tools: Sequence[ToolSchema | Mapping[str, Any]]) -> tuple[ToolSchema, ...]:
    if not tools:
        return ()
    defaults = {"description": "", "parameters": {"type": "object", "properties": {}}}
    try:
        whole = [{**defaults, **tool} if isinstance(tool, Mapping) else tool for tool in tools]
        return msgspec.convert(whole, tuple[ToolSchema, ...])
    except (msgspec.ValidationError, TypeError) as error:
        raise InvalidError(f"Each client tool has a `name`, a `description` and `parameters`. {error}.") from None


def _media(attachment: object) -> Media:
    if isinstance(attachment, Media):
        return attachment
    if not isinstance(attachment, Path):
        raise InvalidError(f"An attachment is a Path or a Media, not {type(attachment).__name__}.")
    media_type, _ = mimetypes.guess_type(attachment)
    if media_type is None:
        raise InvalidError(f"The type of {attachment} does not show in its name. Give Media(media_type, data).")
    try:
        with attachment.open("rb") as file:
            data = file.read(MAX_VALUE_BYTES + 1)
    except OSError as error:
        raise InvalidError(f"Cannot read {attachment}: {error.strerror}.") from None
    if len(data) > MAX_VALUE_BYTES:
        raise TooLargeError(f"{attachment} is over the limit of {MAX_VALUE_BYTES} bytes for a request.")
    return Media(media_type, data, name=attachment.name)


def make_messages(messages: Sequence[Message | Mapping[str, Any]]) -> tuple[Message, ...]:
    """Takes messages, their JSON, or the short form `{"role": ..., "content": text}`."""

    def make(message: Message | Mapping[str, Any]) -> Message:
        if isinstance(message, Mapping) and message.keys() == {"role", "content"}:
            message = {"role": message["role"], "parts": [msgspec.to_builtins(Text(message["content"]))]}
        return msgspec.convert(msgspec.to_builtins(message), Message)

    try:
        return tuple(map(make, messages))
    except (msgspec.ValidationError, TypeError) as error:
        raise InvalidError(f"That is not a list of messages: {error}.") from None


def check_wait(wait: float | None) -> None:
    if wait is not None and (not isinstance(wait, int | float) or math.isnan(wait) or wait < 0):
        raise InvalidError("`wait` must be a number of seconds, 0 or more, or None.")
