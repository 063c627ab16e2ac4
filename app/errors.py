"""The errors that only the service raises. The client raises their base classes in their place."""

from kitecast.errors import AuthError, UnavailableError


class ForbiddenError(AuthError):
    status = 403


class OverloadedError(UnavailableError):
    status = 429
