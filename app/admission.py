"""Refusing at once what would only wait in a growing queue."""

from collections import Counter
from collections.abc import Callable

from app.keys.scopes import Scope
from app.settings import Settings
from kitecast.errors import UnavailableError

FULL_BODIES_AT_ONCE = 4


class Admission:
    """Counts the requests in hand. Each scope is counted apart, so that uploads cannot shut out forecasts."""

    def __init__(self, settings: Settings) -> None:
        self._most_requests = settings.max_requests
        self._most_bytes = FULL_BODIES_AT_ONCE * settings.max_body_bytes
        self._requests: Counter[Scope] = Counter()
        self._bytes: Counter[Scope] = Counter()

    def admit(self, scope: Scope, size: int) -> Callable[[], None]:
        """Return what gives the place back. Calling it again does nothing."""
        if self._requests[scope] >= self._most_requests or self._bytes[scope] + size > self._most_bytes:
            load = f"{self._requests[scope]} such requests, of {self._bytes[scope] // 2**20} MB in all"
            raise UnavailableError("overloaded", f"The server is busy with {load}. Try again.")
        self._requests[scope] += 1
        self._bytes[scope] += size
        held = True

        def leave() -> None:
            nonlocal held
            if held:
                held = False
                self._requests[scope] -= 1
                self._bytes[scope] -= size

        return leave
