"""`/healthz` and `/readyz` on the metrics port, for an orchestrator to ask of one replica."""

import asyncio
from collections.abc import Callable, Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

ANSWER_SECONDS = 2.0


class Probes:
    """They are asked on other threads. The event loop gives the answer, so a blocked one fails both."""

    def __init__(self) -> None:
        self._started: tuple[asyncio.AbstractEventLoop, Callable[[], bool]] | None = None

    def watch(self, is_ready: Callable[[], bool]) -> None:
        self._started = (asyncio.get_running_loop(), is_ready)

    def before(self, app: WSGIApplication) -> WSGIApplication:
        def answer(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
            if (path := environ["PATH_INFO"]) not in ("/healthz", "/readyz"):
                return app(environ, start_response)
            state = self._state()
            # A replica that has lost NATS is alive: a restart would throw away the results that it holds.
            passes = state == "ready" if path == "/readyz" else state != "blocked"
            start_response("200 OK" if passes else "503 Service Unavailable", [("Content-Type", "text/plain")])
            return [f"{state}\n".encode()]

        return answer

    def _state(self) -> str:
        if self._started is None:
            return "starting"
        loop, is_ready = self._started
        if loop.is_closed():
            return "not ready"

        async def ask() -> bool:
            return is_ready()

        try:
            return "ready" if asyncio.run_coroutine_threadsafe(ask(), loop).result(ANSWER_SECONDS) else "not ready"
        except TimeoutError:
            return "blocked"
