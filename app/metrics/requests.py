"""Middleware that gives each request an id, times it and logs it."""

import asyncio
import logging
import random
import re
from functools import cache
from http import HTTPMethod
from time import perf_counter

from prometheus_client import CollectorRegistry, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.logs import request_id

ID_HEADER = b"x-request-id"
USABLE_ID = re.compile(rb"[\w.:=/+-]{1,128}")
BUCKETS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10, 60)
METHODS = frozenset(HTTPMethod)

log = logging.getLogger(__name__)


class RequestMetricsMiddleware:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._durations = cache(
            Histogram(
                "kitecast_http_request_duration_seconds",
                "From a request's arrival to the start of its reply.",
                ["method", "route", "status"],
                buckets=BUCKETS_S,
                registry=registry,
            ).labels
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, given = perf_counter(), dict(scope["headers"]).get(ID_HEADER, b"")
        identity = given.decode() if USABLE_ID.fullmatch(given) else random.randbytes(8).hex()
        # The id is never reset, because the server logs unhandled errors later. Each request has its own context.
        request_id.set(identity)

        async def observe_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), (ID_HEADER, identity.encode())]
                # The measurement is recorded after the reply has been sent.
                asyncio.get_running_loop().call_soon(self._observe, scope, message["status"], perf_counter() - started)
            await send(message)

        return await self._app(scope, receive, observe_and_send)

    def _observe(self, scope: Scope, status: int, seconds: float) -> None:
        # Labels come only from fixed sets, so that no caller can make their number grow.
        method, route = scope["method"] if scope["method"] in METHODS else "other", scope.get("route")
        self._durations(method, route.path if route else "none", status).observe(seconds)
        is_routine = status < 400 and (method == "GET" or scope["path"].endswith(("/predict", "/infer")))
        if log.isEnabledFor(level := logging.DEBUG if is_routine else logging.INFO):
            fields = {"method": method, "path": scope["path"], "status": status, "duration_ms": round(1e3 * seconds, 2)}
            log.log(level, "%s %r %d", method, scope["path"], status, extra={"fields": fields})
