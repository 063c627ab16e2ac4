"""POST /predict as plain ASGI. Routing and the request and response objects would add a tenth to its overhead."""

from fastapi import FastAPI
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.requests import ClientDisconnect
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
        accept = next((value for name, value in scope["headers"] if name == b"accept"), b"").decode("latin-1")
        reply, media_type = await answer(self._api, await _body(receive), accept)
        headers = [(b"content-length", b"%d" % len(reply)), (b"content-type", media_type.encode())]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": reply})


async def _body(receive: Receive) -> bytes:
    messages = [await receive()]
    while messages[-1].get("more_body"):
        messages.append(await receive())
    if messages[-1]["type"] == "http.disconnect":
        raise ClientDisconnect
    return b"".join([message.get("body", b"") for message in messages])
