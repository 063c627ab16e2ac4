"""Requests that are refused by their headers, before any route sees them or their body is read."""

from collections.abc import Awaitable
from functools import lru_cache
from ipaddress import ip_address

from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Send
from starlette.types import Scope as Connection

from app.admission import Admission
from app.errors import ForbiddenError
from app.keys.ring import KeyRing
from app.keys.scopes import needed_scope
from app.problems import body_too_large, problem
from app.settings import Settings
from kitecast.errors import KitecastError


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings, keys: KeyRing) -> None:
        self._app = app
        self._counting_app = RequestBodyLimitMiddleware(app, settings.max_body_bytes)
        self._settings = settings
        self._keys = keys
        self._admission = Admission(settings)
        self._needed_scope = lru_cache(maxsize=64)(needed_scope)
        self._is_exposed = not is_loopback(settings.host)
        self._allowed = {"localhost", "127.0.0.1", *settings.allowed_hosts.lower().replace(",", " ").split()}

    async def __call__(self, connection: Connection, receive: Receive, send: Send) -> None:
        is_call = connection["type"] != "lifespan"
        scope = self._needed_scope(connection["method"], connection["path"]) if is_call else None
        if scope is None:
            return await self._counting_app(connection, receive, send)
        headers = dict(reversed(connection["headers"]))  # Of two with one name, the first counts.
        try:
            if await self._keys.is_empty() and not self._is_exposed:
                self._refuse_other_sites(headers)
            else:
                await self._keys.authorize(headers.get(b"authorization", b"").decode("latin-1"), scope)
            size = int(headers.get(b"content-length", 0))
            if size > self._settings.max_body_bytes:
                raise body_too_large(self._settings.max_body_mb)
            leave = self._admission.admit(scope, size)
        except KitecastError as error:
            return await problem(error)(connection, receive, send)

        def leave_and_send(message: Message) -> Awaitable[None]:
            leave()  # An event stream may stay open for hours.
            return send(message)

        # The HTTP parser holds a body to its stated size. One that states none is counted as it comes.
        app = self._app if size and b"transfer-encoding" not in headers else self._counting_app
        try:
            await app(connection, receive, leave_and_send)
        finally:
            leave()

    def _refuse_other_sites(self, headers: dict[bytes, bytes]) -> None:
        """Any web page can reach a service on loopback: by DNS rebinding (`Host`), or with a form (`Origin`)."""
        authority = headers.get(b"host", b"").decode("latin-1").lower()
        name, _, port = authority.rpartition(":")
        host = name if port.isdecimal() else authority
        if host not in self._allowed and not is_loopback(host):
            remedy = "Make a key with `kitecast keys create NAME`, or add it to KITECAST_ALLOWED_HOSTS."
            raise ForbiddenError("host_not_allowed", f"Host {host!r} is not served. {remedy}")
        origin = headers[b"origin"].decode("latin-1") if b"origin" in headers else None
        if origin is not None and origin.lower().partition("://")[2] != authority:
            raise ForbiddenError("origin_not_allowed", f"A page from {origin!r} may not call this server.")
