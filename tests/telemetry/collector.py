"""An OTLP receiver on loopback."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from threadline_cli.stack.waiting import wait_until


@dataclass
class Received:
    """A span, or a log record with its body as `name`."""

    service: str
    name: str
    trace: str
    id: str
    attributes: dict
    parent: str = ""
    has_failed: bool = False
    seconds: float = 0


def _plain(value):
    held = getattr(value, value.WhichOneof("value"))
    return [_plain(each) for each in held.values] if value.HasField("array_value") else held


def _attributes(owner):
    return {each.key: _plain(each.value) for each in owner.attributes}


class Collector:
    def __init__(self):
        self.spans, self.logs, self.bodies, self.headers = [], [], [], []
        self.is_answering = threading.Event()
        self.is_answering.set()
        self.kept_waiting = 0

    def __enter__(self):
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                collector.kept_waiting += not collector.is_answering.is_set()
                collector.is_answering.wait()
                collector.bodies.append(body)
                collector.headers.append(self.headers)
                {"/v1/traces": collector._take_spans, "/v1/logs": collector._take_logs}[self.path](body)
                self.send_response(200)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *error):
        self.is_answering.set()
        self._server.shutdown()
        self._server.server_close()

    def _take_spans(self, body):
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            service = _attributes(resource.resource)["service.name"]
            for span in (span for scope in resource.scope_spans for span in scope.spans):
                ids = span.trace_id.hex(), span.span_id.hex()
                seconds = (span.end_time_unix_nano - span.start_time_unix_nano) / 1e9
                has_failed = span.status.code == span.status.STATUS_CODE_ERROR
                self.spans.append(
                    Received(
                        service, span.name, *ids, _attributes(span), span.parent_span_id.hex(), has_failed, seconds
                    )
                )

    def _take_logs(self, body):
        for resource in ExportLogsServiceRequest.FromString(body).resource_logs:
            service = _attributes(resource.resource)["service.name"]
            for record in (record for scope in resource.scope_logs for record in scope.log_records):
                ids = record.trace_id.hex(), record.span_id.hex()
                self.logs.append(Received(service, _plain(record.body), *ids, _attributes(record)))

    def tree(self, trace):
        """Each span as the names from the top down to it, sorted."""
        spans = [span for span in self.spans if span.trace == trace]
        by_id = {span.id: span for span in spans}

        def path(span):
            return f"{path(by_id[span.parent])} > {span.name}" if span.parent in by_id else span.name

        return sorted(map(path, spans))

    def expect(self, trace, *paths):
        """Gives the trace's spans by name, once they are exactly these."""
        wait_until(lambda: self.tree(trace) == sorted(paths), 30)
        assert self.tree(trace) == sorted(paths)
        return {span.name: span for span in self.spans if span.trace == trace}

    def find(self, kind, is_wanted):
        wait_until(lambda: any(map(is_wanted, kind)), 30)
        return next(filter(is_wanted, kind))
