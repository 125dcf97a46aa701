"""Making agents of other agents. The methods of `Runnable` lead here, each to a short function on `ctx`.

parts, fitting       what may be composed, and whether its types agree
sequences, branches  then, pipeline, map; zip, cond, each
recovery, timing     retry, or_else, catch; timeout, timed, scheduled; both on `pauses`
breaker              the circuit breaker, whose rules are in `circuit`
middleware           code around a call, with logging and metrics
"""

from threadline.composition.branches import cond
from threadline.composition.middleware import Middleware, Next, Observation, logged, metered, observed
from threadline.composition.pauses import Pauses, counted, exponential, spaced
from threadline.composition.sequences import pipeline

__all__ = [
    "Middleware",
    "Next",
    "Observation",
    "Pauses",
    "cond",
    "counted",
    "exponential",
    "logged",
    "metered",
    "observed",
    "pipeline",
    "spaced",
]
