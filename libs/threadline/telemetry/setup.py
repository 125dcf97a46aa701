"""Turns on the telemetry that a service's settings ask for, and imports no more than that."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager

import structlog

from threadline.errors import SetupError
from threadline.logs import Sink, configure_logging
from threadline.settings import Settings
from threadline.telemetry.instruments import current_traceparent, instruments
from threadline.telemetry.recent import RING

log = structlog.get_logger()


def exporters(signal: str, env: Mapping[str, str]) -> list[str]:
    """For `TRACES` or `LOGS`. The standard's default is OTLP to localhost, but here nothing is sent unasked."""
    if env.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return []
    has_endpoint = env.get("OTEL_EXPORTER_OTLP_ENDPOINT") or env.get(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")
    names = env.get(f"OTEL_{signal}_EXPORTER") or ("otlp" if has_endpoint else "")
    return [name for each in names.split(",") if (name := each.strip().lower()) not in ("", "none")]


@contextmanager
def telemetry(service: str, settings: Settings) -> Iterator[None]:
    with ExitStack() as exits:
        sinks: list[Sink] = [RING.add]
        configure_logging(
            settings.log_level, service=service, form=settings.log_format, sinks=sinks, trace=current_traceparent
        )
        if settings.log_dir is not None:
            from threadline.telemetry.log_files import log_file

            sinks.append(exits.enter_context(log_file(settings.log_dir, service)))
        traces, logs = exporters("TRACES", os.environ), exporters("LOGS", os.environ)
        if traces or logs:
            from threadline.telemetry.exporting import Exporting

            exporting = exits.enter_context(closing(Exporting(service)))
            try:
                instruments.tracer = exporting.traces(traces) if traces else None
                sinks += [exporting.logs(logs)] if logs else []
            except ValueError as error:
                raise SetupError(f"An OTEL_* variable is not valid: {error}") from None
        if settings.metrics_port is not None:
            from threadline.telemetry.meters import Meters

            instruments.meters = Meters(service)
            port = exits.enter_context(instruments.meters.serving(settings.metrics_host, settings.metrics_port))
            log.info("serving metrics", host=settings.metrics_host, port=port)
        exits.callback(sinks.clear)
        yield
