"""The promises of tests/chaos, and those that faults which kill no service allow on top."""

from tests.chaos import checks


def no_run_fails(evidence):
    yield from (f"{id} is {run.status}: {run.error}." for id, run in evidence.runs.items() if run.status == "failed")


def no_service_logs_an_error(evidence):
    """Such as the projector's, that the log has been replaced."""
    yield from (f"{source} printed: {line[:300]}" for source, line in evidence.output if line.split()[1:2] == ["error"])


CHECKS = (*checks.CHECKS, no_run_fails, no_service_logs_an_error)
