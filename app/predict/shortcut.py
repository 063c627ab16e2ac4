"""POST /predict as plain ASGI. Routing and the request and response objects would add a tenth to its overhead."""

from io import BytesIO

from fastapi import FastAPI
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from app.predict.routes import answer, router


class Shortcut:
    """The innermost middleware. The route that it goes past gives the same answer, and documents it."""

    def __init__(self, app: ASGIApp, api: FastAPI) -> None:
        self._app, self._api, self._route = app, api, router.routes[0]
        handlers = {fault: handler for fault, handler in api.exception_handlers.items() if fault is not Exception}
        self._direct = ExceptionMiddleware(self._predict, handlers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST" and scope["path"] == "/predict":
            scope["route"] = self._route
            return await self._direct(scope, receive, send)
        return await self._app(scope, receive, send)

    async def _predict(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (body := await _body(receive)) is None:
            return
        accept = next((value for name, value in scope["headers"] if name == b"accept"), b"").decode("latin-1")
        reply, media_type = await answer(self._api, body, accept)
        headers = [(b"content-length", b"%d" % len(reply)), (b"content-type", media_type.encode())]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": reply})


async def _body(receive: Receive) -> bytes | None:
    """None if the caller has left. Each part is dropped once it is copied, so a huge body is held only once."""
    body = BytesIO()
    while (message := await receive())["type"] == "http.request":
        body.write(message.get("body", b""))
        if not message.get("more_body"):
            return body.getvalue()
    return None
