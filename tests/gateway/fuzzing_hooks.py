"""Loaded by schemathesis. Made-up ids alone would get no further than a 404."""

import gc
import zlib
from contextlib import suppress

import schemathesis

KNOWN = {"thread": "t", "run": "r", "agent": "support", "schedule": "s", "checkpoint": "c", "owner": "ann", "key": "k"}
LONGEST_WAIT = 0.05

gc.set_threshold(50_000)  # Hypothesis keeps much, and the collector would walk it again and again.


@schemathesis.hook
def before_call(context, case, kwargs):
    body = case.body if isinstance(case.body, dict) else {}
    if zlib.crc32(ascii((case.path_parameters, case.query, case.body)).encode()) % 4:
        for name in KNOWN.keys() & (case.path_parameters or {}).keys():
            case.path_parameters[name] = KNOWN[name]
        if isinstance(body.get("agent"), str):
            body["agent"] = KNOWN["agent"]
    for fields in (body, case.query or {}):
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            wait = fields["wait"][0] if isinstance(fields["wait"], list) and fields["wait"] else fields["wait"]
            if LONGEST_WAIT < float(wait) <= 3600:
                fields["wait"] = LONGEST_WAIT
