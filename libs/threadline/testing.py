"""The test kit: a whole app in one process, and recordings as regression tests. docs/testing.md describes it."""

from threadline.core.values import Failure
from threadline_testing.app import TestApp
from threadline_testing.models import Reply, Request, ScriptError, call
from threadline_testing.replays import assert_replays

__all__ = ["Failure", "Reply", "Request", "ScriptError", "TestApp", "assert_replays", "call"]
