"""What a service counts, for Prometheus."""

import asyncio
import errno
import math
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, start_http_server
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from threadline.calls import ModelRequest
from threadline.core.steps import CallTool, Compute, Consult, ModelReply, Reconcile
from threadline.core.values import Failure
from threadline.errors import SetupError, ThreadlineError
from threadline.store import Store
from threadline.telemetry.endings import NotingDraft
from threadline.telemetry.instruments import Attempt, Outcome
from threadline.telemetry.probes import Probes
from threadline.telemetry.recent import oldest_command_age

SECONDS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600)
MAX_NAMES = 200
OTHER = "other"
PORTS_TRIED = 64
POLL_SECONDS = 2.0


class Names:
    """The values of one label. Agents can be made and models named at run time, so there must be an end to them."""

    def __init__(self) -> None:
        self._known: set[str] = set()

    def admit(self, name: str) -> str:
        if len(self._known) < MAX_NAMES:
            self._known.add(name)
        return self.known(name)

    def known(self, name: str) -> str:
        return name if name in self._known else OTHER


class Polled(Collector):
    """A gauge that is measured on the event loop when another thread scrapes it. NaN if it cannot be."""

    def __init__(self, name: str, help: str, measure: Callable[[], Awaitable[float]]) -> None:
        self._name, self._help, self._measure = name, help, measure
        self._loop = asyncio.get_running_loop()

    def describe(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(self._name, self._help)

    def collect(self) -> Iterator[Metric]:
        async def measure() -> float:
            return await self._measure()

        future = asyncio.run_coroutine_threadsafe(measure(), self._loop)
        try:
            value = future.result(POLL_SECONDS)
        except (ThreadlineError, TimeoutError):
            future.cancel()
            value = math.nan
        yield GaugeMetricFamily(self._name, self._help, value)


class _Slots(Collector):
    def __init__(self, limit: int, wanted: Callable[[], Mapping[str, int]], agents: Names) -> None:
        self._limit, self._wanted, self._agents = limit, wanted, agents

    def collect(self) -> Iterator[Metric]:
        wanted: dict[str, int] = {}
        for agent, count in self._wanted().items():
            label = agent and self._agents.admit(agent)
            wanted[label] = max(count, wanted.get(label, 0))
        in_use = GaugeMetricFamily("threadline_slots_in_use", "Threads or calls in hand.", labels=["agent"])
        for label, count in wanted.items():
            in_use.add_metric([label], min(count, self._limit))
        yield in_use
        yield GaugeMetricFamily("threadline_slots", "How many there may be, for each agent or in all.", self._limit)
        backlog = max(0, wanted.get("", 0) - self._limit)
        yield GaugeMetricFamily("threadline_calls_awaiting_slot", "Calls taken that have no slot yet.", backlog)


def inbox_gauges(store: Store) -> list[Polled]:
    age = "How long the oldest command that no worker has applied has waited."
    count = "Commands that wait for a worker, and one for each thread that a worker drives."
    return [
        Polled("threadline_oldest_command_age_seconds", age, lambda: oldest_command_age(store)),
        Polled("threadline_inbox_commands", count, lambda: store.bus.count(store.subjects.INBOX)),
    ]


class Meters:
    """In the global registry by default, so that an app's own metrics are exported with them."""

    def __init__(self, service: str, registry: CollectorRegistry = REGISTRY) -> None:
        def counter(name: str, help: str, *labels: str) -> Counter:
            return Counter(f"threadline_{name}", help, labels, registry=registry)

        def seconds(name: str, help: str, *labels: str) -> Histogram:
            return Histogram(f"threadline_{name}_duration_seconds", help, labels, buckets=SECONDS, registry=registry)

        self._registry = registry
        self.probes = Probes()
        self._agents, self._models, self._names = Names(), Names(), Names()
        Gauge("threadline_service_info", "Which service this is.", ["service"], registry=registry).labels(service).set(
            1
        )
        self._runs = counter("runs", "Runs that have ended.", "agent", "status")
        self._run_seconds = seconds("run", "From a run's start to its end, with its waits.", "agent")
        self._steps = counter("steps", "Steps that have ended, and attempts that were lost.", "agent", "kind", "status")
        self._attempts = seconds("attempt", "The work of one attempt at a step.", "kind", "name", "status")
        self._tokens = counter("tokens", "Tokens that models read and wrote.", "agent", "model", "type")
        self._cost = counter("cost_usd", "What model calls cost, where the price is known.", "agent", "model")
        self._unpriced = counter("unpriced_calls", "Model calls whose price is unknown.", "agent", "model")

    def export(self, *collectors: Collector) -> None:
        for collector in collectors:
            self._registry.register(collector)

    def show_slots(self, limit: int, wanted: Callable[[], Mapping[str, int]]) -> None:
        self.export(_Slots(limit, wanted, self._agents))

    def count_commit(self, agent: str, draft: NotingDraft) -> None:
        agent = self._agents.admit(agent)
        for step in draft.steps:
            self._steps.labels(agent, step.effect.__struct_config__.tag, step.status).inc()
        for run, began, _ in draft.runs:
            self._runs.labels(agent, run.state).inc()
            self._run_seconds.labels(agent).observe(max(0, draft.now - began))

    def count_attempt(self, attempt: Attempt, outcome: Outcome, seconds: float) -> None:
        match request := attempt.request:
            case ModelRequest() if isinstance(outcome, ModelReply):
                name = self._models.admit(outcome.message.model or request.prompt.model)
                self._count_usage(self._agents.admit(attempt.agent), name, outcome)
            case ModelRequest():
                name = self._models.known(request.prompt.model)  # A caller may have made the name up.
            case CallTool() | Reconcile():
                name = self._names.admit(request.tool)
            case Consult():
                name = request.phase
            case Compute():
                name = self._names.admit(request.name)
            case _:
                name = self._names.admit(request.toolbox)
        status = "completed"
        if isinstance(outcome, Failure):
            status = "cancelled" if outcome.code == "cancelled" else "failed"
        self._attempts.labels(request.__struct_config__.tag, name, status).observe(seconds)

    def _count_usage(self, agent: str, model: str, reply: ModelReply) -> None:
        usage = reply.usage
        for type, tokens in (
            ("input", usage.input_tokens),
            ("output", usage.output_tokens),
            ("cache_read", usage.cache_read_tokens),
            ("cache_write", usage.cache_write_tokens),
        ):
            if tokens > 0:
                self._tokens.labels(agent, model, type).inc(tokens)
        if usage.cost is None:
            self._unpriced.labels(agent, model).inc()
        else:
            self._cost.labels(agent, model).inc(max(0, usage.cost))

    @contextmanager
    def serving(self, host: str, first_port: int) -> Iterator[int]:
        """Answer scrapes on the first free port, so that replicas on one host can share a setting."""
        ports = range(first_port, min(first_port + PORTS_TRIED, 65536))
        for port in ports:
            try:
                server, _ = start_http_server(port, host, self._registry)
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE or port == ports[-1]:
                    raise SetupError(
                        f"Cannot serve metrics on {host}, from port {first_port}: {error.strerror}. "
                        "Change THREADLINE_METRICS_HOST or THREADLINE_METRICS_PORT."
                    ) from None
        if scrapes := server.get_app():
            server.set_app(self.probes.before(scrapes))
        try:
            yield server.server_port
        finally:
            server.shutdown()
            server.server_close()
