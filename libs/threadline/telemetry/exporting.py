"""OpenTelemetry's SDK, as the OTEL_* variables set it up. Batches leave on its own threads, from bounded queues."""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.metadata import entry_points, version
from typing import Any

from opentelemetry import trace
from opentelemetry._logs import SeverityNumber
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from threadline.config.redaction import redact, secrets_in
from threadline.errors import SetupError
from threadline.logs import LogEntry, Sink, subjects_of
from threadline.telemetry.conventions import Attributes, Content
from threadline.telemetry.tracing import RecordedIds, Tracer

FLUSH_SECONDS = 3.0
"""How long a collector may hold up a service's exit."""

MCP_SDK = "mcp-python-sdk"
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

_PROTOCOLS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
_SEVERITIES = {"debug": 5, "info": 9, "warning": 13, "error": 17, "critical": 21}


class Exporting:
    def __init__(self, service: str) -> None:
        named = OTELResourceDetector().detect()
        # Every service is given the same variables, so the name in them is that of the whole.
        whole = named.attributes.get("service.name") or "threadline"
        own: Attributes = {
            "service.version": version("threadline"),
            "host.name": os.uname().nodename,
            "process.pid": os.getpid(),
        }
        self._resource = Resource.create(own).merge(named).merge(Resource({"service.name": f"{whole}-{service}"}))
        self._redact = partial(redact, secrets=frozenset(secrets_in(os.environ)))
        self._shutdowns: list[Callable[[], object]] = []

    def traces(self, exporters: Sequence[str]) -> Tracer:
        provider = TracerProvider(resource=self._resource, id_generator=RecordedIds(), shutdown_on_exit=False)
        for name in exporters:
            provider.add_span_processor(BatchSpanProcessor(_Redacting(_exporter("traces", name), self._redact)))
        trace.set_tracer_provider(provider)
        self._shutdowns.append(provider.shutdown)
        has_content = os.environ.get(CAPTURE, "").lower() in ("true", "span_only", "span_and_event")
        return Tracer(provider, Content(self._redact) if has_content else None)

    def logs(self, exporters: Sequence[str]) -> Sink:
        provider = LoggerProvider(self._resource, shutdown_on_exit=False)
        for name in exporters:
            provider.add_log_record_processor(BatchLogRecordProcessor(_exporter("logs", name)))
        self._shutdowns.append(provider.shutdown)
        logger = provider.get_logger("threadline")

        def send(entry: LogEntry) -> None:
            if str(entry.fields.get("logger")).startswith(("opentelemetry", "urllib3")):
                return  # Each failure to send would give it one more entry to send.
            attributes = {key: value for key, value in entry.fields.items() if value is not None}
            attributes |= {f"threadline.{key}": value for key, value in subjects_of(entry).items()}
            if entry.traceback:
                attributes["exception.stacktrace"] = entry.traceback
            logger.emit(
                timestamp=int(entry.at * 1e9),
                severity_number=SeverityNumber(_SEVERITIES.get(entry.level, 0)),
                severity_text=entry.level,
                body=entry.message,
                attributes=attributes,
            )

        return send

    def close(self) -> None:
        deadline = time.monotonic() + FLUSH_SECONDS
        threads = [threading.Thread(target=shutdown, daemon=True) for shutdown in self._shutdowns]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))


def _exporter(signal: str, name: str) -> Any:
    if name == "otlp":
        own, shared = f"OTEL_EXPORTER_OTLP_{signal.upper()}_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"
        variable = own if os.environ.get(own) else shared
        if (protocol := os.environ.get(variable) or "http/protobuf") not in _PROTOCOLS:
            raise SetupError(f"{variable} is {protocol!r}. Set it to {' or '.join(_PROTOCOLS)}.")
        name = _PROTOCOLS[protocol]
    for point in entry_points(group=f"opentelemetry_{signal}_exporter", name=name):
        return point.load()()
    if name == _PROTOCOLS["grpc"]:
        raise SetupError(
            "OTLP over gRPC needs opentelemetry-exporter-otlp-proto-grpc. Install it, or use http/protobuf."
        )
    raise SetupError(
        f"OTEL_{signal.upper()}_EXPORTER names {name!r}, which is not installed. Try otlp, console or none."
    )


class _Redacting(SpanExporter):
    """Hides secrets in every span, since those of tools and libraries record addresses and exceptions."""

    def __init__(self, exporter: SpanExporter, redact: Callable[[str], str]) -> None:
        self._exporter = exporter
        self._redact = redact

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return self._exporter.export([self._span(span) for span in spans])

    def shutdown(self) -> None:
        self._exporter.shutdown()

    def _span(self, span: ReadableSpan) -> ReadableSpan:
        clean, events, status = self._clean, span.events, span.status
        if span.instrumentation_scope and span.instrumentation_scope.name == MCP_SDK:
            # It quotes a server's errors, which may hold a user's text or a secret that no variable has.
            events, status = (), trace.Status(status.status_code)
        return ReadableSpan(
            name=clean(span.name),
            context=span.context,
            parent=span.parent,
            resource=span.resource,
            attributes=clean(span.attributes),
            events=[Event(clean(each.name), clean(each.attributes), each.timestamp) for each in events],
            links=[trace.Link(each.context, clean(each.attributes)) for each in span.links],
            kind=span.kind,
            status=trace.Status(status.status_code, clean(status.description)),
            start_time=span.start_time,
            end_time=span.end_time,
            instrumentation_scope=span.instrumentation_scope,
        )

    def _clean(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._redact(value)
        if isinstance(value, Mapping):
            return {key: self._clean(each) for key, each in value.items()}
        return tuple(map(self._clean, value)) if isinstance(value, tuple | list) else value
