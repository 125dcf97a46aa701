"""What the gateway counts, for Prometheus. No label holds anything that a caller chose."""

import asyncio

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from threadline.postgres.tables import Tables
from threadline.store import Store
from threadline.telemetry.instruments import instruments
from threadline.telemetry.lag import lag_gauges
from threadline.telemetry.meters import SECONDS, inbox_gauges


class Metrics:
    def __init__(self, store: Store, tables: Tables) -> None:
        registry = self.registry = CollectorRegistry()
        self._requests = Counter(
            "threadline_gateway_requests", "Requests answered.", ("method", "route", "status"), registry=registry
        )
        self._seconds = Histogram(
            "threadline_gateway_request_duration_seconds",
            "Time until the reply began, including any wait that was asked for.",
            ("route",),
            buckets=SECONDS,
            registry=registry,
        )
        self.open_requests = Gauge(
            "threadline_gateway_open_requests", "Requests in progress, including streams.", registry=registry
        )
        self.open_streams = Gauge("threadline_gateway_open_streams", "Event streams in progress.", registry=registry)
        for gauge in (*inbox_gauges(store), *lag_gauges(store, tables)):
            registry.register(gauge)
        if instruments.meters:
            instruments.meters.export(registry)
        self._process = CollectorRegistry()
        ProcessCollector(registry=self._process)

    async def text(self) -> bytes:
        """On a thread, since some gauges wait for the event loop to measure them."""
        return await asyncio.to_thread(lambda: generate_latest(self._process) + generate_latest(self.registry))

    def count(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).inc()
        self._seconds.labels(route).observe(seconds)
