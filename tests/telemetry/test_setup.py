import json
import os
import subprocess
import sys

import pytest

from tests.telemetry.collector import Collector
from threadline.errors import SetupError
from threadline.logs import LogEntry
from threadline.telemetry import log_files
from threadline.telemetry.setup import exporters

SERVICE = """
import sys, structlog
from threadline.settings import load_settings
from threadline.telemetry.setup import telemetry
with telemetry("agent", load_settings()):
    {}
"""


def in_a_service(code, **env):
    command = [sys.executable, "-c", SERVICE.format(code)]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True, timeout=100)


@pytest.mark.parametrize(
    ("env", "traces", "logs"),
    [
        ({}, [], []),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "x"}, ["otlp"], ["otlp"]),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "x"}, ["otlp"], []),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "x", "OTEL_LOGS_EXPORTER": "none"}, ["otlp"], []),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "x", "OTEL_SDK_DISABLED": "True"}, [], []),
        ({"OTEL_TRACES_EXPORTER": "console, otlp"}, ["console", "otlp"], []),
    ],
)
def test_nothing_is_sent_unless_a_variable_asks(env, traces, logs):
    assert (exporters("TRACES", env), exporters("LOGS", env)) == (traces, logs)


def test_with_telemetry_off_a_worker_imports_none_of_its_libraries():
    done = in_a_service(
        "import threadline_agent.main, threadline_llm.main, threadline_tools.main; "
        "print([name for name in sys.modules if name.startswith(('opentelemetry', 'prometheus'))])"
    )
    assert done.stdout == "[]\n", done.stderr


def test_a_protocol_that_is_not_supported_is_named():
    with Collector() as collector:
        done = in_a_service("pass", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, OTEL_EXPORTER_OTLP_PROTOCOL="http/json")
    assert "OTEL_EXPORTER_OTLP_PROTOCOL is 'http/json'. Set it to http/protobuf or grpc." in done.stderr


def test_the_console_can_have_json_and_a_silent_collector_does_not_keep_the_process():
    with Collector() as collector:
        collector.is_answering.clear()
        done = in_a_service(
            r"structlog.get_logger().info('a\nb', thread='t', count=2, service='forged', big=2**70)",
            THREADLINE_LOG_FORMAT="json",
            OTEL_EXPORTER_OTLP_ENDPOINT=collector.url,
            OTEL_EXPORTER_OTLP_TIMEOUT="600",
        )
        assert (done.returncode, collector.kept_waiting) == (0, 1)
    entry = json.loads(done.stderr)
    del entry["time"], entry["pid"]
    assert entry == {
        "level": "info",
        "message": r"a\nb",
        "service": "agent",
        "thread": "t",
        "count": 2,
        "big": str(2**70),
    }


def test_each_replica_has_log_files_of_its_own_and_of_bounded_size(tmp_path, monkeypatch):
    monkeypatch.setattr(log_files, "MAX_FILE_BYTES", 1000)
    with log_files.log_file(tmp_path, "llm") as first, log_files.log_file(tmp_path, "llm") as second:
        for number in range(200):
            first(LogEntry(0, "info", f"100% of {number}"))
        second(LogEntry(0, "info", "other"))
    files = {path.name: path.read_text() for path in tmp_path.glob("llm*")}
    assert files.keys() == {"llm.log", "llm.log.1", "llm.log.2", "llm-2.log"}
    assert max(map(len, files.values())) <= 1000
    assert json.loads(files["llm.log"].splitlines()[-1])["message"] == "100% of 199"
    with pytest.raises(SetupError, match="THREADLINE_LOG_DIR"), log_files.log_file(tmp_path / "llm.log", "llm"):
        pass


def test_the_mcp_sdks_spans_do_not_quote_a_servers_error():
    code = """from contextlib import suppress; from mcp.shared._otel import send_span
    with suppress(ValueError), send_span("tools/call", {}): raise ValueError("private complaint")"""
    with Collector() as collector:
        done = in_a_service(code, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{collector.url}/v1/traces")
    assert [(span.name, span.has_failed) for span in collector.spans] == [("MCP send tools/call", True)], done.stderr
    assert b"private" not in b"".join(collector.bodies)
