"""A graph: each node runs as soon as all that lead to it have run or been skipped."""

from collections.abc import Mapping, Sequence
from typing import Any

from threadline.composition.parts import Partlike, gives_of
from threadline.failures import ProcessingError
from threadline.patterns.pattern import Arrow, Pattern
from threadline.patterns.wiring import Connection, Wiring
from threadline.workflows.context import WorkflowContext


def graph(
    nodes: Mapping[str, Partlike] | Sequence[Partlike],
    connections: Sequence[Connection | tuple[str, str]] = (),
    *,
    result: str | Sequence[str] = (),
) -> Pattern[Any, Any]:
    """A node is given the graph's input, its one source's output, or a dict of the outputs that reached it.

    The output is that of the first node in `result` that ran. By default it is the last node's, or a dict of theirs.
    """
    wiring = Wiring(nodes, connections, result)

    async def run(ctx: WorkflowContext, request: Any) -> Any:
        walk = _Walk(ctx, wiring, request)
        for node in wiring.nodes:
            await walk.mark(node, "pending")
        try:
            await walk.visit(wiring.starts)
        except Exception:
            for node in [node for node, status in walk.statuses.items() if status in ("pending", "running")]:
                await walk.mark(node, "cancelled")
            raise
        if not wiring.result:
            return {node: walk.outputs[node] for node in wiring.ends if node in walk.outputs}
        for node in wiring.result:
            if node in walk.outputs:
                return walk.outputs[node]
        skipped = ", ".join(wiring.result)
        raise ProcessingError(f"The graph has no result, since no condition led to {skipped}.", code="no_result")

    index = {node: number for number, node in enumerate(wiring.nodes)}
    arrows = [Arrow(None, index[node]) for node in wiring.starts]
    arrows += [Arrow(index[each.source], index[each.target], each.label) for each in wiring.connections]
    arrows += [Arrow(index[node], None) for node in wiring.result or wiring.ends]
    kinds = [gives_of(wiring.nodes[node]).kind for node in wiring.result] or [dict[str, Any]]
    output = kinds[0] if all(kind == kinds[0] for kind in kinds) else Any
    return Pattern("graph", run, [*wiring.nodes.values()], arrows, wiring.misfits, titles=[*index], output=output)


class _Walk:
    """Whichever source ends last goes on to a join. A replay hands results over in the same order, so it agrees."""

    def __init__(self, ctx: WorkflowContext, wiring: Wiring, request: Any) -> None:
        self.statuses: dict[str, str] = {}
        self.outputs: dict[str, Any] = {}
        self._ctx = ctx
        self._wiring = wiring
        self._request = request
        self._awaited = {node: len(sources) for node, sources in wiring.sources.items()}
        self._taken: set[tuple[str, str]] = set()

    async def mark(self, node: str, status: str) -> None:
        self.statuses[node] = status
        await self._ctx.status(node, status)

    async def visit(self, ready: list[str]) -> None:
        while len(ready) == 1:  # A straight line needs no branch, which would lengthen each later step's id.
            ready = await self._settle(ready[0])
        if ready:
            await self._ctx.gather(*(self.visit([node]) for node in ready))

    async def _settle(self, node: str) -> list[str]:
        """Runs or skips it, and gives the nodes that now wait for nothing."""
        sources = self._wiring.sources[node]
        arrived = {source: self.outputs[source] for source in sources if (source, node) in self._taken}
        if sources and not arrived:
            await self.mark(node, "skipped")
        else:
            await self._run(node, arrived if len(sources) > 1 else arrived[sources[0]] if sources else self._request)
        targets = [each.target for each in self._wiring.leaving[node]]
        for target in targets:
            self._awaited[target] -= 1
        return [target for target in targets if not self._awaited[target]]

    async def _run(self, node: str, input: Any) -> None:
        await self.mark(node, "running")
        try:
            output = self.outputs[node] = await self._ctx.call(self._wiring.nodes[node], input)
            self._taken.update((node, target) for target in self._wiring.taken(node, output))
        except Exception:
            await self.mark(node, "failed")
            raise
        await self.mark(node, "done")
