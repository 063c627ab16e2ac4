"""Refusing requests by their headers alone: for their key, their origin, their size, or the server's load."""

from collections import Counter
from collections.abc import Awaitable, Callable
from functools import lru_cache
from ipaddress import ip_address

from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Send
from starlette.types import Scope as Connection

from app.errors import ForbiddenError
from app.keys.ring import KeyRing
from app.keys.scopes import Scope, needed_scope
from app.problems import body_too_large, problem
from app.settings import Settings
from kitecast.errors import KitecastError, UnavailableError

FULL_BODIES_AT_ONCE = 4


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


class ConcurrencyLimiter:
    """Refuses requests at once when too many are in progress, so that no queue builds up.

    Each key scope has its own count, so that uploads cannot shut out forecasts.
    """

    def __init__(self, settings: Settings) -> None:
        self._most_requests = settings.max_requests
        self._most_bytes = FULL_BODIES_AT_ONCE * settings.max_body_bytes
        self._requests: Counter[Scope] = Counter()
        self._bytes: Counter[Scope] = Counter()

    def admit(self, scope: Scope, size: int) -> Callable[[], None]:
        """Count a request in, and return a function that counts it out. Calling that again does nothing."""
        if self._requests[scope] >= self._most_requests or self._bytes[scope] + size > self._most_bytes:
            load = f"{self._requests[scope]} such requests, of {self._bytes[scope] // 2**20} MB in all"
            raise UnavailableError("overloaded", f"The server is busy with {load}. Try again.")
        self._requests[scope] += 1
        self._bytes[scope] += size
        held = True

        def release() -> None:
            nonlocal held
            if held:
                held = False
                self._requests[scope] -= 1
                self._bytes[scope] -= size

        return release


class Guard:
    """Middleware that refuses a request before any route sees it and before its body is read."""

    def __init__(self, app: ASGIApp, settings: Settings, keys: KeyRing) -> None:
        self._app = app
        self._counting_app = RequestBodyLimitMiddleware(app, settings.max_body_bytes)
        self._settings = settings
        self._keys = keys
        self._limiter = ConcurrencyLimiter(settings)
        self._needed_scope = lru_cache(maxsize=64)(needed_scope)
        self._is_exposed = not is_loopback(settings.host)
        self._allowed = {"localhost", "127.0.0.1", *settings.allowed_hosts.lower().replace(",", " ").split()}

    async def __call__(self, connection: Connection, receive: Receive, send: Send) -> None:
        is_call = connection["type"] != "lifespan"
        scope = self._needed_scope(connection["method"], connection["path"]) if is_call else None
        if scope is None:
            return await self._counting_app(connection, receive, send)
        headers = dict(reversed(connection["headers"]))  # If a header is repeated, the first one counts.
        try:
            if await self._keys.is_empty() and not self._is_exposed:
                self._refuse_other_sites(headers)
            else:
                await self._keys.authorize(headers.get(b"authorization", b"").decode("latin-1"), scope)
            size = int(headers.get(b"content-length", 0))
            if size > self._settings.max_body_bytes:
                raise body_too_large(self._settings.max_body_mb)
            release = self._limiter.admit(scope, size)
        except KitecastError as error:
            return await problem(error)(connection, receive, send)

        def release_and_send(message: Message) -> Awaitable[None]:
            release()  # A request stops counting when its reply starts, since an event stream may stay open for hours.
            return send(message)

        # The HTTP parser enforces a stated size. A body without one must be measured as it arrives.
        app = self._app if size and b"transfer-encoding" not in headers else self._counting_app
        try:
            await app(connection, receive, release_and_send)
        finally:
            release()

    def _refuse_other_sites(self, headers: dict[bytes, bytes]) -> None:
        """Refuse web pages, which can reach a service on loopback by DNS rebinding (`Host`) or a form (`Origin`)."""
        authority = headers.get(b"host", b"").decode("latin-1").lower()
        name, _, port = authority.rpartition(":")
        host = name if port.isdecimal() else authority
        if host not in self._allowed and not is_loopback(host):
            remedy = "Make a key with `kitecast keys create NAME`, or add it to KITECAST_ALLOWED_HOSTS."
            raise ForbiddenError("host_not_allowed", f"Host {host!r} is not served. {remedy}")
        origin = headers[b"origin"].decode("latin-1") if b"origin" in headers else None
        if origin is not None and origin.lower().partition("://")[2] != authority:
            raise ForbiddenError("origin_not_allowed", f"A page from {origin!r} may not call this server.")
