"""Lets each request in as its caller, and ends it if that caller's key stops being good."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial

from litestar.exceptions import HTTPException, NotAuthorizedException
from litestar.handlers import BaseRouteHandler

from threadline.client import Client
from threadline.errors import BusyError, ThreadlineError
from threadline.logs import ABOUT
from threadline.postgres.tables import Tables
from threadline.store import Store
from threadline.store.subjects import DEFAULT_TENANT
from threadline_gateway.access import Access
from threadline_gateway.context import Connection, Context, context_of
from threadline_gateway.metrics import Metrics
from threadline_gateway.rates import Rates
from threadline_gateway.readiness import ReadinessChecks
from threadline_gateway.roles import STRANGER

RECHECK_SECONDS = 5.0
MAX_CLIENTS_KEPT = 1024
MAX_OPEN_FOR_A_TENANT = 8000
"""Less than the gateway's own limit, so that one tenant cannot shut out the others."""


class Door:
    def __init__(self, store: Store, tables: Tables, access: Access, rates: Rates) -> None:
        self.access = access
        self.metrics = Metrics(store, tables)
        self.inside: set[Context] = set()
        self._of_tenant: dict[str, set[Context]] = {}
        self._client_of = lru_cache(MAX_CLIENTS_KEPT)(partial(Client, store))
        shared = tables, self.metrics, access, rates, ReadinessChecks(store, tables)
        self._context = partial(Context, self._client_of(DEFAULT_TENANT), *shared)
        self._is_closing = False

    @contextmanager
    def visit(self) -> Iterator[Context]:
        """Its caller is a stranger until `guard` has run."""
        ABOUT.set((None, None, None))  # A request may inherit the context of the one before it on its connection.
        self.inside.add(context := self._context())
        if self._is_closing:
            context.closing.set()
        try:
            yield context
        finally:
            self.inside.remove(context)
            if (own := self._of_tenant.get(context.caller.tenant)) is not None:
                own.discard(context)
                if not own:
                    del self._of_tenant[context.caller.tenant]

    async def guard(self, connection: Connection, handler: BaseRouteHandler) -> None:
        context, roles = context_of(connection), handler.opt.get("roles")
        secret = self.access.secret_in(connection)
        try:
            context.caller, context.secret = await self.access.identify(secret), secret
        except (HTTPException, ThreadlineError):
            if roles:
                raise
        if context.caller is not STRANGER:
            ABOUT.set((context.caller.tenant, None, None))
            context.client = self._client_of(context.caller.tenant)
        if roles:
            context.admit()
            context.caller.require(*roles)
            if len(own := self._of_tenant.setdefault(context.caller.tenant, set())) >= MAX_OPEN_FOR_A_TENANT:
                raise BusyError(
                    f"Your tenant has {MAX_OPEN_FOR_A_TENANT} requests open, its limit. Close some streams."
                )
            own.add(context)

    async def keep_watch(self) -> None:
        while True:
            await asyncio.sleep(RECHECK_SECONDS)
            await self.access.keyring.refresh()
            inside, refused = [each for each in self.inside if each.caller is not STRANGER], set()
            for secret in {each.secret for each in inside}:
                with suppress(ThreadlineError):  # An outage revokes nothing.
                    try:
                        await self.access.identify(secret)
                    except NotAuthorizedException:
                        refused.add(secret)
            for context in inside:
                if context.secret in refused:
                    context.closing.set()

    def close(self) -> None:
        self._is_closing = True
        for context in self.inside:
            context.closing.set()
