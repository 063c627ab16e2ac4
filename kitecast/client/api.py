"""The client itself. Its calls are in a module for each resource."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Self

from kitecast.client.forecasts import ForecastCalls
from kitecast.client.jobs import JobCalls
from kitecast.client.link import Link, json_of

if TYPE_CHECKING:
    from kitecast.types import Json

DEFAULT_URL = "http://127.0.0.1:8000"


class Client(JobCalls, ForecastCalls):
    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout_s: float = 300,
        retry_s: float = 12,
        use_proxy: bool = False,
    ) -> None:
        """`url` and `key` default to KITECAST_URL and KITECAST_KEY.

        `timeout_s` is the longest silence within a request, and `retry_s` how long one is tried again where that is
        safe. With `use_proxy`, requests follow HTTP_PROXY and its kin.
        """
        url = url or os.environ.get("KITECAST_URL") or DEFAULT_URL
        key = os.environ.get("KITECAST_KEY", "") if key is None else key
        self._link = Link(url, key.strip(), timeout_s=timeout_s, retry_s=retry_s, use_proxy=use_proxy)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._link.close()

    def status(self) -> Json:
        """The database, the broker, the workers and the queue, as they are now: this is never tried again."""
        return dict(self._link.call("GET", "/status", retry_s=0))

    def request(self, method: str, path: str, **options: Any) -> Any:
        """Any call of the API, with httpx's `json`, `params`, `data`, `files` and `headers`.

        Gives the reply's JSON, its bytes if it is of another type, or None if it is empty.
        """
        reply = self._link.send(method.upper(), path, **options)
        return json_of(reply) if "json" in reply.headers.get("content-type", "") else reply.content or None
