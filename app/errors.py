"""The errors that a service raises. Those that a client also meets by name are defined in kitecast.errors."""

from kitecast.errors import AuthError, ConflictError, NotFoundError, UnavailableError

__all__ = [
    "ConflictError",
    "ForbiddenError",
    "NotFoundError",
    "OverloadedError",
    "UnauthorizedError",
    "UnavailableError",
]


class UnauthorizedError(AuthError):
    status = 401


class ForbiddenError(AuthError):
    status = 403


class OverloadedError(UnavailableError):
    status = 429
