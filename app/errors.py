"""The errors that only the service raises. A client meets them as their base classes."""

from kitecast.errors import AuthError, UnavailableError


class ForbiddenError(AuthError):
    status = 403


class OverloadedError(UnavailableError):
    status = 429
