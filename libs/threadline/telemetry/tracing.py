"""Spans for requests, runs and steps.

A run outlives processes, so no process holds its span open. Its trace is in its record, and its span's id follows from
its name, so that any service can put a span below it. The span itself is made by the worker whose commit ends the run.
The same goes for a step that only waits. An attempt that does work has a live span, in the process that does it.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, SpanKind, StatusCode, TraceFlags
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from threadline.calls import ModelRequest
from threadline.core import steps
from threadline.core.run_state import CANCELLED, RunState
from threadline.core.thread import Address
from threadline.core.values import Failure, digest
from threadline.telemetry import conventions
from threadline.telemetry.conventions import Attributes, Content
from threadline.telemetry.endings import NotingDraft, RunEnd, StepEnd
from threadline.telemetry.instruments import Attempt, Outcome

NO_SPAN = "0" * 16
"""In the `traceparent` of a run that began its own trace."""

_WAITS = (steps.Ask, steps.CallAgent, steps.HandOff, steps.Sleep, steps.AwaitSignal)
_dictated: ContextVar[tuple[str, str] | None] = ContextVar("dictated_ids", default=None)


class RecordedIds(RandomIdGenerator):
    """Random, but for a span whose ids are already in use by those below it."""

    def generate_trace_id(self) -> int:
        return int(ids[0], 16) if (ids := _dictated.get()) else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return int(ids[1], 16) if (ids := _dictated.get()) else super().generate_span_id()


def _span_id(traceparent: str, address: Address, run: str, step: str = "") -> str:
    return digest((traceparent[3:35], address.key(run, step)))[:16]


def _naming(traceparent: str, span: str) -> str:
    return f"{traceparent[:36]}{span}{traceparent[52:]}"


def _context(traceparent: str) -> Context:
    _, trace_id, span, flags = (int(part, 16) for part in traceparent.split("-"))
    if not span:
        return Context()
    return trace.set_span_in_context(NonRecordingSpan(SpanContext(trace_id, span, True, TraceFlags(flags))), Context())


def _whereabouts(address: Address, agent: str, run: str) -> Attributes:
    return {
        "gen_ai.agent.name": agent,
        "gen_ai.conversation.id": address.thread,
        "threadline.tenant": address.tenant,
        "threadline.run": run,
    }


class Tracer:
    def __init__(self, provider: TracerProvider, content: Content | None) -> None:
        self._provider = provider
        self._tracer = provider.get_tracer("threadline")
        self._content = content
        self._propagator = TraceContextTextMapPropagator()

    @contextmanager
    def serving(self, method: str, headers: Mapping[str, str]) -> Iterator[Callable[[str | None, int], None]]:
        """The span of an HTTP request, to be told its route and status. Its path and query are left out."""
        caller, attributes = self._propagator.extract(headers, Context()), {"http.request.method": method}
        span = self._tracer.start_span(method, caller, SpanKind.SERVER, attributes)

        def tell(route: str | None, status: int) -> None:
            span.set_attribute("http.response.status_code", status)
            if route:
                span.update_name(f"{method} {route}")
                span.set_attribute("http.route", route)
            if status >= 500:
                self._fail(span, Failure(str(status), ""))

        with trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
            yield tell

    def new_trace(self) -> str:
        """The `traceparent` for a run that came with none. Whether it is sampled is settled here, for all of it."""
        id = self._provider.id_generator.generate_trace_id()
        is_sampled = (
            self._provider.sampler.should_sample(Context(), id, "invoke_agent").decision is Decision.RECORD_AND_SAMPLE
        )
        return f"00-{id:032x}-{NO_SPAN}-{is_sampled:02x}"

    def below(self, address: Address, run: RunState) -> str | None:
        """The `traceparent` of a run's steps."""
        return run.traceparent and _naming(run.traceparent, _span_id(run.traceparent, address, run.id))

    @contextmanager
    def attempting(self, attempt: Attempt) -> Iterator[Callable[[Outcome], None] | None]:
        if attempt.traceparent is None:
            yield None
            return
        request = attempt.request
        attributes = _whereabouts(attempt.address, attempt.agent, attempt.run)
        attributes |= {"threadline.step": attempt.step, "threadline.attempt": attempt.number}
        if attempt.tool_call is not None:
            attributes["gen_ai.tool.call.id"] = attempt.tool_call
        kind = SpanKind.CLIENT if isinstance(request, ModelRequest) else SpanKind.INTERNAL
        span = self._tracer.start_span("attempt", _context(attempt.traceparent), kind, attributes)
        with trace.use_span(span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
            yield lambda outcome: self._describe(span, request, outcome)

    def trace_commit(self, agent: str, is_workflow: bool, draft: NotingDraft) -> None:
        for step in draft.steps:
            is_relayed = isinstance(step.effect, steps.Ask) and step.effect.origin is not None
            if step.status == "lost" or (isinstance(step.effect, _WAITS) and not is_relayed):
                self._trace_step(draft, agent, step)
        for run in draft.runs:
            self._trace_run(draft, agent, is_workflow, run)

    def _trace_step(self, draft: NotingDraft, agent: str, end: StepEnd) -> None:
        address, run = draft.thread.address, end.run
        if (parent := self.below(address, run)) is None:
            return
        attributes = _whereabouts(address, agent, run.id) | {"threadline.step": end.step}
        id = _span_id(parent, address, run.id, end.step) if isinstance(end.effect, steps.CallAgent) else None
        with self._past(parent, id, "step", attributes, end.began, draft.now) as span:
            if end.status == "lost" and isinstance(end.outcome, Failure):
                # Its executor may yet report on it, so this must not pass for the call itself.
                span.update_name(f"lost {conventions.of_step(end.effect, end.outcome)[0]}")
                self._fail(span, end.outcome)
            else:
                self._describe(span, end.effect, end.outcome)

    def _trace_run(self, draft: NotingDraft, agent: str, is_workflow: bool, end: RunEnd) -> None:
        address, run = draft.thread.address, end.run
        if (parent := run.traceparent) is None:
            return
        if caller := run.parent:
            parent = _naming(parent, _span_id(parent, Address(address.tenant, caller.thread), caller.run, caller.step))
        name, attributes = conventions.of_run(agent, is_workflow)
        # Not under `gen_ai.usage`, which backends add up over a trace.
        attributes |= _whereabouts(address, agent, run.id) | {
            "threadline.status": run.state,
            "threadline.run.input_tokens": run.usage.input_tokens,
            "threadline.run.output_tokens": run.usage.output_tokens,
        }
        if run.usage.cost is not None:
            attributes["threadline.run.cost_usd"] = run.usage.cost
        with self._past(parent, _span_id(parent, address, run.id), name, attributes, end.began, draft.now) as span:
            if self._content and span.is_recording():
                span.set_attributes(self._content.of_run(end.input, run.output))
            if run.error is not None:
                self._fail(span, run.error)

    @contextmanager
    def _past(
        self, parent: str, id: str | None, name: str, attributes: Attributes, began: float, ended: float
    ) -> Iterator[Span]:
        token = _dictated.set((parent[3:35], id) if id else None)
        try:
            span = self._tracer.start_span(name, _context(parent), attributes=attributes, start_time=int(began * 1e9))
        finally:
            _dictated.reset(token)
        yield span
        span.end(int(max(began, ended) * 1e9))

    def _describe(self, span: Span, work: conventions.Work, outcome: Outcome) -> None:
        if not span.is_recording():
            return
        name, attributes = conventions.of_step(work, outcome)
        span.update_name(name)
        span.set_attributes(attributes | (self._content.of_step(work, outcome) if self._content else {}))
        if isinstance(outcome, Failure) and outcome.code == CANCELLED:
            span.set_attribute("threadline.status", CANCELLED)
        elif isinstance(outcome, Failure):
            self._fail(span, outcome)

    def _fail(self, span: Span, error: Failure) -> None:
        """An error's message may quote a user, so it counts as content."""
        span.set_attribute("error.type", error.code)
        span.set_status(StatusCode.ERROR, self._content.text(error.message) if self._content else None)
