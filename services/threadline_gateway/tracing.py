"""A span for each request, whatever its protocol. The runs that it starts go on in the same trace."""

from litestar.types import ASGIApp, Message, Receive, Scope, Send

from threadline.telemetry.instruments import instruments

UNTRACED = ("/healthz", "/readyz", "/metrics")
SWITCHING_PROTOCOLS = 101


def traced(app: ASGIApp) -> ASGIApp:
    if (tracer := instruments.tracer) is None:
        return app

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in UNTRACED:
            return await app(scope, receive, send)
        headers = {name.decode(): text.decode("latin-1") for name, text in scope["headers"] if name == b"traceparent"}
        with tracer.serving(str(scope.get("method", "GET")), headers) as tell:

            async def note_and_send(message: Message) -> None:
                if message["type"] == "http.response.start":
                    tell(scope.get("path_template"), message["status"])
                elif message["type"] == "websocket.accept":
                    tell(scope.get("path_template"), SWITCHING_PROTOCOLS)
                await send(message)

            return await app(scope, receive, note_and_send)

    return serve
