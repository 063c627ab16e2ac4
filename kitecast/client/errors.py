"""The client's own errors, and turning the server's refusals back into the errors that it raised."""

from typing import Any

import httpx

from kitecast.errors import (
    AuthError,
    ConflictError,
    InputError,
    KitecastError,
    NoForecastError,
    NotFoundError,
    TooLargeError,
    UnavailableError,
)

PROBLEM = "application/problem+json"
BY_STATUS = {
    400: InputError,
    401: AuthError,
    403: AuthError,
    404: NotFoundError,
    409: ConflictError,
    413: TooLargeError,
    422: InputError,
    429: UnavailableError,
    502: UnavailableError,
    503: UnavailableError,
    504: UnavailableError,
}
OUTAGES = ("database_unavailable", "disk_full", "overloaded")


class CannotConnectError(UnavailableError):
    """With the code `cannot_connect` the request was never sent. With `reply_lost` it may have been applied."""


class JobFailedError(KitecastError):
    """The job failed or was cancelled. `job` is how it ended."""

    job: dict[str, Any]


class WaitTimeoutError(KitecastError):
    """The wait has timed out. The job is still queued or running."""


def refusal(reply: httpx.Response) -> KitecastError:
    kind, status = BY_STATUS.get(reply.status_code, KitecastError), reply.status_code
    if reply.headers.get("content-type") == PROBLEM:
        problem = reply.json()
        if status == 503 and reply.url.path.endswith(("/predict", "/infer")) and problem["code"] not in OUTAGES:
            kind = NoForecastError
        error = kind(problem["code"], problem["detail"])
    else:
        error = kind("unexpected_reply", f"{_unexpected(reply)} Check the URL, and any proxy before the server.")
    error.status = status
    return error


def not_json(reply: httpx.Response) -> KitecastError:
    return KitecastError("unexpected_reply", f"{_unexpected(reply)} Check that the URL is a Kitecast server's.")


def job_failed(job: dict[str, Any]) -> JobFailedError:
    detail = f"Job {job['id']} failed: {job['error']}" if job["error"] else f"Job {job['id']} was {job['status']}."
    error = JobFailedError(job["error_code"] or job["status"], detail)
    error.job = job
    return error


def _unexpected(reply: httpx.Response) -> str:
    return f"{reply.request.method} {reply.url.path} gave {reply.status_code} and {reply.text[:120]!r}."
