"""Periodic background work of the API. Every API process runs it, so each duty claims its work in the database."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from fastapi import FastAPI
from sqlalchemy.exc import OperationalError
from starlette.datastructures import State

STOP_TIMEOUT_S = 1

Duty = Callable[[State], object]
"""A function that runs periodically. It takes the application's state, with `settings`, `database` and `broker`."""

log = logging.getLogger(__name__)


def periodic(pauses_s: Mapping[Duty, float]) -> Callable[[FastAPI], AbstractAsyncContextManager[None]]:
    """Return a router's `lifespan` that runs each duty in its own thread, at the start and then after each pause."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        stop = threading.Event()
        threads = [
            threading.Thread(target=_repeat, args=(duty, app.state, pause_s, stop), daemon=True)
            for duty, pause_s in pauses_s.items()
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            await asyncio.gather(*(asyncio.to_thread(thread.join, STOP_TIMEOUT_S) for thread in threads))

    return lifespan


def _repeat(duty: Duty, state: State, pause_s: float, stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            duty(state)
        except OperationalError as error:
            log.warning("The database failed: %s", error.orig)
        except Exception:
            log.exception("The duty %s failed.", duty.__name__)
        stop.wait(pause_s)
