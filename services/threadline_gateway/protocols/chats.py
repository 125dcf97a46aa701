"""What chat front ends have in common: each request holds the whole conversation, as its client has it.

The log is the truth, so a request counts only for its last message and for answers to items that are open. Anything
else is a wish to be told a run again, which is how a retry and a rejoin are served.
"""

import base64
import binascii
import re
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing
from typing import Any, NamedTuple, Self

from threadline.client.answers import Deciding
from threadline.client.requests import Asking
from threadline.client.runs import watching
from threadline.client.watch import Watch, refuse
from threadline.core import admission
from threadline.core.messages import Media
from threadline.core.patches import is_same
from threadline.core.steps import Ask
from threadline.core.values import digest
from threadline.errors import InvalidError, NotFoundError, ThreadlineError
from threadline_gateway.answering import answer_as, roles_for
from threadline_gateway.context import Context
from threadline_gateway.protocols.happenings import Happening
from threadline_gateway.protocols.narration import Narration, id_of, narrate, narrate_new
from threadline_gateway.replies import problem_of
from threadline_gateway.sse import frame

Chunk = dict[str, Any]

CUT_OFF = "The gateway closed this stream. The run goes on, so ask for it again."

_MEDIA_TYPE = re.compile(r"[\w.+-]{1,127}/[\w.+-]{1,127}")


class Utterance(NamedTuple):
    """A user's message."""

    id: str
    text: str
    attachments: list[Media]

    @property
    def run(self) -> str:
        """An edited message keeps its id, and is another run."""
        return f"run-{digest(tuple(self))}"


class Chat:
    """A thread, as a request found it."""

    def __init__(self, context: Context, agent: str, watch: Watch) -> None:
        self._context, self._agent, self._name = context, agent, watch.address.thread
        thread = watch.fold.thread  # It is the cache's too, so what is needed of it is taken now.
        self.unfinished = watch.unfinished
        self.statuses = dict.fromkeys(self.unfinished, "queued") | {id: run.state for id, run in thread.runs.items()}
        self.asked = dict(thread.asked)
        self.open = {ask.id: ask for id in thread.queue for _, ask in thread.runs[id].asks}
        self._state = thread.state

    @classmethod
    async def read(cls, context: Context, agent: str, thread: str) -> Self:
        async with watching(context.client, thread) as watch:
            if (owner := watch.fold.agent) not in (None, agent):
                refuse(admission.wrong_agent(str(owner), agent))
            return cls(context, agent, watch)

    def call_of(self, ask: Ask) -> str:
        """The id of the call that an open item holds up."""
        return id_of("call", self._name, self.asked[ask.id][0], str(ask.of))

    def run_of(self, item: str) -> str:
        if item not in self.asked:
            raise NotFoundError(f"The thread {self._name!r} has never waited for {item[:100]!r}.")
        return self.asked[item][0]

    async def answer(self, decisions: Mapping[str, Deciding]) -> None:
        """All of them, or none if one is not the caller's to decide."""
        for item in decisions:
            self._context.caller.require(*roles_for(self.open[item].reason))
        for item, decision in decisions.items():
            await answer_as(self._context, self._name, item, **decision)
            del self.open[item]

    async def start(self, utterance: Utterance, run: str, asking: Asking) -> Narration:
        self._context.caller.require("run")
        if not utterance.text and not utterance.attachments:
            raise InvalidError("The last message has neither text nor a file.")
        known, wanted = self._state, asking.get("state") or {}
        asking = asking | {"thread": self._name, "id": run, "attachments": utterance.attachments}
        asking["state"] = {key: new for key, new in wanted.items() if key not in known or not is_same(known[key], new)}
        if len(self.unfinished) == 1 and {ask.reason for ask in self.open.values()} == {"client_tool"}:
            asking["on_busy"] = "interrupt"  # The client has gone on without those results, so none will come.
        return await narrate_new(self._context.client, self._agent, utterance.text, until_rest=True, **asking)

    async def tell(self, run: str, after_asking: Iterable[str] = ()) -> Narration:
        client = self._context.client
        return await narrate(client, self._name, run, after_asking=set(after_asking), until_rest=True)


async def translated(
    narration: Narration,
    translate: Callable[[Happening], Iterable[Chunk]],
    failure: Callable[[str], Chunk],
    last: bytes = b"",
) -> AsyncGenerator[bytes, None]:
    try:
        async with aclosing(narration):
            async for happening in narration:
                if frames := b"".join(map(frame, translate(happening))):
                    yield frames
    except ThreadlineError as error:  # The status line has long been sent.
        yield frame(failure(problem_of(error).detail))
    if last:
        yield last


def result_of(output: Any) -> Deciding:
    return {"text": "null"} if output is None else {"result": output}


def attachment(media_type: str, url: str, name: str | None = None) -> Media:
    """From a data URL, or an address that the model's provider fetches."""
    if not _MEDIA_TYPE.fullmatch(media_type):
        raise InvalidError("A file needs a media type, such as image/png.")
    if url.startswith(("http://", "https://")):
        return Media(media_type, url=url, name=name)
    head, _, data = url.partition(",")
    if not (head.startswith("data:") and head.endswith(";base64")):
        raise InvalidError("A file must be given in base64, or by an http or https address.")
    try:
        return Media(media_type, base64.b64decode(data, validate=True), name=name)
    except (binascii.Error, ValueError):
        raise InvalidError("A file's data is not valid base64.") from None


def client_tool(name: str, description: str, parameters: dict[str, Any] | None) -> dict[str, Any]:
    """Front ends write a tool with no arguments in several ways."""
    return {
        "name": name,
        "description": description,
        "parameters": {"type": "object", "properties": {}} | (parameters or {}),
    }
