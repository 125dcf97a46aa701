"""How the log grows with a thread. Storing each prompt would make that quadratic."""

from benchmarks.meters import MB
from benchmarks.plan import Plan
from benchmarks.report import Report, Target
from benchmarks.rig import ask_jetstream, running
from benchmarks.task import Task
from threadline.store import Store

RESULT_BYTES = 1000


async def measure(plan: Plan, report: Report) -> None:
    few, usual, many = plan.tool_calls
    ratios = {}
    async with running() as rig:
        subjects = rig.store.subjects
        for calls in plan.tool_calls:
            logged = await _stored(rig.store, subjects.LOG, subjects.BLOBS)
            snapshots = await _stored(rig.store, subjects.SNAPSHOTS)
            await rig.carry_out(Task(calls=calls, size=RESULT_BYTES))
            ratios[calls] = (await _stored(rig.store, subjects.LOG, subjects.BLOBS) - logged) / (calls * RESULT_BYTES)
            target = Target("at most", 2.5) if calls == usual else None
            report.add(f"Log bytes over payload, {calls:,} tool calls of 1 KB", "x", [ratios[calls]], target)
        snapshot = await _stored(rig.store, subjects.SNAPSHOTS) - snapshots
    report.add(
        f"Log bytes per call, {many:,} calls over {few:,}", "x", [ratios[many] / ratios[few]], Target("at most", 1.1)
    )
    report.add(f"Snapshot after {many:,} tool calls", "MB", [snapshot / MB])


async def _stored(store: Store, *streams: str) -> int:
    """As the server counts, with subjects, headers and framing."""
    return sum([(await ask_jetstream(store, f"STREAM.INFO.{stream}"))["state"]["bytes"] for stream in streams])
