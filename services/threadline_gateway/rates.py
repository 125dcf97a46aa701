"""How often each tenant may call this gateway."""

import math

from litestar.exceptions import TooManyRequestsException

from threadline_gateway.policy import Policy

BURST_SECONDS = 10
"""A tenant that has been quiet may use this much of its allowance at once."""

MAX_TENANTS_KEPT = 100_000


class Rates:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._paid_until: dict[str, float] = {}

    def take(self, tenant: str, now: float) -> None:
        """Count one request, or raise. One that is refused costs nothing."""
        if (limit := self._policy.tenant_rate_limits.get(tenant, self._policy.rate_limit)) is None:
            return
        cost = 60 / limit
        until = max(self._paid_until.get(tenant, now), now) + cost
        if (wait := until - now - max(BURST_SECONDS, cost)) > 1e-6:
            seconds = math.ceil(wait)
            detail = f"Your tenant may make {limit} requests a minute. Try again in {seconds} s."
            raise TooManyRequestsException(detail, headers={"retry-after": str(seconds)})
        self._paid_until.pop(tenant, None)
        self._paid_until[tenant] = until
        if len(self._paid_until) > MAX_TENANTS_KEPT:
            del self._paid_until[next(iter(self._paid_until))]
