"""What the gateway counts, for Prometheus. No label holds anything that a caller chose."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600)


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "threadline_gateway_requests", "Requests answered.", ("method", "route", "status"), registry=registry
        )
        self._seconds = Histogram(
            "threadline_gateway_request_duration_seconds",
            "Time until the reply began, including any wait that was asked for.",
            ("route",),
            buckets=_SECONDS,
            registry=registry,
        )
        self.open_requests = Gauge(
            "threadline_gateway_open_requests", "Requests in progress, including streams.", registry=registry
        )
        self.open_streams = Gauge("threadline_gateway_open_streams", "Event streams in progress.", registry=registry)

    def count(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).inc()
        self._seconds.labels(route).observe(seconds)
