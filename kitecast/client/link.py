"""The HTTP connection to one server, and the rules for retrying a request."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

import httpx
import orjson
import tenacity

from kitecast.client.errors import PROBLEM, CannotConnectError, not_json, refusal
from kitecast.errors import InputError, UnavailableError

CONNECT_S = 5
NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
NEVER_BEGUN = ("cannot_connect", "overloaded", "queue_full")
BACKOFF = tenacity.wait_random_exponential(multiplier=0.2, min=0.1, max=3)

log = logging.getLogger("kitecast.client")


class Link:
    def __init__(self, url: str, key: str, *, timeout_s: float, retry_s: float, use_proxy: bool) -> None:
        if not re.fullmatch(r"[!-~]*", key):
            raise InputError("bad_key", "The key has spaces or other characters that no key has. Copy it again.")
        self._address, self.retry_s = _address(url), retry_s
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(timeout_s, connect=CONNECT_S),
            trust_env=use_proxy,
            # Loading certificates takes longer than most calls. No redirect is followed, so HTTP needs none.
            verify=httpx.URL(url).scheme == "https" and httpx.create_ssl_context(),
        )

    def close(self) -> None:
        self._http.close()

    def send(
        self, method: str, path: str, *, repeatable: bool = False, retry_s: float | None = None, **options: Any
    ) -> httpx.Response:
        """Send a request. Unless it is a GET or `repeatable`, it is only retried if the server never started on it."""
        if not httpx.URL(path).is_relative_url:
            raise InputError("invalid_request", f"The path is {path!r:.80}. Give one on this server, such as /jobs.")
        if (body := options.pop("json", None)) is not None:
            options["content"] = to_json(body)
            options["headers"] = {"Content-Type": "application/json"} | options.get("headers", {})
        options["params"] = {name: one for name, one in options.get("params", {}).items() if one is not None} or None
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(partial(_may_repeat, repeatable or method == "GET")),
            wait=_pause,
            stop=tenacity.stop_before_delay(self.retry_s if retry_s is None else retry_s),
            before_sleep=_log_first_failure,
            reraise=True,
        )
        return retrying(self._send_once, method, path, options)

    def call(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        """Send a request and return the reply's JSON object."""
        return dict(json_of(self.send(method, path, **options)))

    def items(self, path: str, limit: int | None = None, **params: Any) -> list[Any]:
        """Return the items of all of a list's pages, or the first `limit`."""
        found: list[Any] = []
        while limit is None or len(found) < limit:
            size = min(limit - len(found), 1000) if limit else 1000
            page = self.call("GET", path, params=params | {"limit": size, "offset": len(found)})
            found += page["items"]
            if len(page["items"]) < size:
                break
        return found

    def events(self, path: str, silence_s: float) -> Iterator[Any]:
        """Yield server-sent events, until the stream ends, breaks or falls silent."""
        with suppress(httpx.RequestError), self._http.stream("GET", path, timeout=silence_s) as reply:
            # Split only at line feeds: `iter_lines` would also split at U+2028 within a user's text.
            rest = b""
            for chunk in reply.iter_bytes():
                *lines, rest = (rest + chunk).split(b"\n")
                yield from (orjson.loads(line[5:]) for line in lines if line.startswith(b"data:"))

    def _send_once(self, method: str, path: str, options: dict[str, Any]) -> httpx.Response:
        try:
            reply = self._http.request(method, path, **options)
        except NEVER_SENT as error:
            detail = f"Cannot connect to {self._address}: {error}. Check the URL, and that `kitecast serve` is running."
            raise CannotConnectError("cannot_connect", detail) from error
        except httpx.RequestError as error:
            doubt = "" if method == "GET" else " It may have been applied: look before you send it again."
            detail = f"{self._address} gave no whole reply to {method} {path} ({type(error).__name__}).{doubt}"
            raise CannotConnectError("reply_lost", detail) from error
        # /status reports an outage with its usual JSON, and not as an error.
        is_report = path == "/status" and reply.status_code == 503 and reply.headers.get("content-type") != PROBLEM
        if reply.is_success or (is_report and b'"database"' in reply.content):
            return reply
        raise refusal(reply) from httpx.HTTPStatusError(reply.reason_phrase, request=reply.request, response=reply)


def to_json(body: object) -> bytes:
    try:
        return orjson.dumps(body, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError as error:
        detail = f"The request cannot be written as JSON. {error}. Use text, numbers, times, lists and dicts."
        raise InputError("invalid_request", detail) from error


def json_of(reply: httpx.Response) -> Any:
    try:
        return orjson.loads(reply.content)
    except orjson.JSONDecodeError:
        raise not_json(reply) from None


def path_of(*parts: str | int) -> str:
    """Join the parts into a path. A name with a slash or a leading dot is refused: it would reach another route."""
    for part in map(str, parts):
        if not re.fullmatch(r"[^/.][^/]*", part):
            raise InputError("invalid_request", f"{part!r:.80} is not a name. Use letters, digits, '_', '.' or '-'.")
    return "".join(f"/{quote(str(part), safe='@', errors='replace')}" for part in parts)


def _address(url: str) -> str:
    """Return the URL without any password in it."""
    with suppress(httpx.InvalidURL):
        if (parsed := httpx.URL(url)).scheme in ("http", "https") and parsed.host:
            return f"{parsed.scheme}://{parsed.netloc.decode()}"
    raise InputError("bad_url", f"The URL is {url.rpartition('@')[2]!r:.80}. Give one like http://127.0.0.1:8000.")


def _plain(value: Any) -> Any:
    """Convert the values that orjson cannot serialise, which are pandas' timestamps and columns."""
    return value.isoformat() if hasattr(value, "isoformat") else value.tolist()


def _may_repeat(repeatable: bool, error: BaseException) -> bool:
    return isinstance(error, UnavailableError) and (repeatable or error.code in NEVER_BEGUN)


def _pause(state: tenacity.RetryCallState) -> float:
    cause = _failure(state).__cause__
    asked = cause.response.headers.get("retry-after", "") if isinstance(cause, httpx.HTTPStatusError) else ""
    return (int(asked) if asked.isdecimal() else 0) + BACKOFF(state)


def _log_first_failure(state: tenacity.RetryCallState) -> None:
    if state.attempt_number == 1:
        log.warning("Trying again after this: %s", _failure(state))


def _failure(state: tenacity.RetryCallState) -> BaseException:
    error = state.outcome and state.outcome.exception()
    assert error
    return error
