"""A run as a task: as it stands, and as it changes."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from datetime import UTC, datetime
from typing import Any

from msgspec import structs

from threadline.client import Client
from threadline.client.runs import watching
from threadline.core.runs import Run, Waiting
from threadline.core.values import digest
from threadline.errors import InvalidError, NotFoundError
from threadline.store.registry import BUILT_IN
from threadline_gateway.protocols import happenings as told
from threadline_gateway.protocols.jsonrpc import Json, RpcError, pack, unpack
from threadline_gateway.protocols.narration import Narration, run_of
from threadline_gateway.protocols.turns import what_waits

TASK_NOT_FOUND = -32001
STATES = {
    "queued": "TASK_STATE_SUBMITTED",
    "running": "TASK_STATE_WORKING",
    "waiting": "TASK_STATE_INPUT_REQUIRED",
    "completed": "TASK_STATE_COMPLETED",
    "failed": "TASK_STATE_FAILED",
    "cancelled": "TASK_STATE_CANCELED",
}
ARTIFACT = "output"


def task_id(thread: str, run: str) -> str:
    """Calls name a task without its context, so the id holds both."""
    return pack((thread, run))


async def find_task(client: Client, agent: str | None, id: str) -> Run:
    """With `agent`, it must be that one's."""
    try:
        if place := unpack(id, tuple[str, str]):
            async with watching(client, place[0]) as watch:
                watch.find(place[1])
                if agent in (None, watch.agent) and watch.agent not in BUILT_IN:
                    return watch.run
    except (NotFoundError, InvalidError):
        pass
    raise RpcError(TASK_NOT_FOUND, "There is no such task.")


def task_of(run: Run, *, has_artifacts: bool = True, at: datetime | None = None) -> Json:
    id = task_id(run.thread, run.id)
    task: Json = {"id": id, "contextId": run.thread, "status": _status(run), "metadata": {"run": run.id}}
    if at is not None:
        task["status"]["timestamp"] = _timestamp(at)
    if has_artifacts and run.status == "completed" and run.output is not None:
        task["artifacts"] = [_artifact(run.output)]
    return task


async def updates(narration: Narration, *, through_waits: bool = False) -> AsyncGenerator[Json, None]:
    """The task, and then what changes. Each reply replaces the last in the one artifact, which ends as the output."""
    async with aclosing(narration):
        run = await run_of(narration)
        changes = _Changes(run, through_waits)
        yield {"task": task_of(run, has_artifacts=False)}
        async for happening in narration:
            for update in changes.of(happening):
                yield update


class _Changes:
    def __init__(self, run: Run, through_waits: bool) -> None:
        self._run, self._through_waits = run, through_waits
        self._ids = {"taskId": task_id(run.thread, run.id), "contextId": run.thread}
        self._reply: str | None = None
        self._shown: list[str] = []

    def of(self, happening: told.Happening) -> Iterator[Json]:
        match happening:
            case told.StateIs() if self._run.status == "queued":
                yield self._now([])
            case told.Said():
                if happening.reply != self._reply:
                    self._reply, self._shown = happening.reply, []
                yield self._piece(happening.text, append=bool(self._shown))
                self._shown.append(happening.text)
            case told.Retracted() if happening.reply == self._reply:
                self._shown = []
                yield self._piece("", append=False)
            case told.Called():
                yield self._change(structs.replace(self._run, status="running"), f"Calling {happening.tool}.")
            case told.Answered():
                yield self._now([item for item in self._run.waiting if item.id != happening.item])
            case told.Asked() if self._through_waits and happening.item not in self._run.waiting:
                yield self._now([*self._run.waiting, happening.item])
            case told.Ended(run=run):
                if run.status == "completed" and run.output is not None:
                    is_shown = bool(self._shown) and run.output == "".join(self._shown)
                    yield self._piece("" if is_shown else run.output, append=is_shown, is_last=True)
                yield self._change(run)

    def _now(self, waiting: list[Waiting]) -> Json:
        self._run = structs.replace(self._run, status="waiting" if waiting else "running", waiting=waiting)
        return self._change(self._run)

    def _change(self, run: Run, news: str | None = None) -> Json:
        status = _status(run) | {"timestamp": _timestamp(datetime.now(UTC))}
        if news:
            status["message"] = _message(run, [{"text": news}])
        return {"statusUpdate": self._ids | {"status": status}}

    def _piece(self, value: Any, *, append: bool, is_last: bool = False) -> Json:
        return {"artifactUpdate": self._ids | {"artifact": _artifact(value), "append": append, "lastChunk": is_last}}


def _status(run: Run) -> Json:
    parts: Sequence[Json] = ()
    if run.waiting:
        parts = [{"text": what_waits(run.waiting)}, _part({"waiting": run.waiting})]
    elif run.error:
        parts = [{"text": run.error.message}, _part({"code": run.error.code})]
    elif run.waiting_for:
        parts = [{"text": f"Waiting for {run.waiting_for}."}]
    return {"state": STATES[run.status]} | ({"message": _message(run, parts)} if parts else {})


def _message(run: Run, parts: Sequence[Json]) -> Json:
    task = task_id(run.thread, run.id)
    return {
        "messageId": digest((task, parts)),
        "taskId": task,
        "contextId": run.thread,
        "role": "ROLE_AGENT",
        "parts": parts,
    }


def _artifact(value: Any) -> Json:
    return {"artifactId": ARTIFACT, "name": ARTIFACT, "parts": [_part(value)]}


def _part(value: Any) -> Json:
    return {"text": value} if isinstance(value, str) else {"data": value, "mediaType": "application/json"}


def _timestamp(at: datetime) -> str:
    return at.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
