"""The API of a test on a loopback port, behind faults that the test chooses."""

import socket
import threading
from contextlib import contextmanager

import uvicorn
from starlette.responses import PlainTextResponse

from app.api import create_app
from app.problems import problem
from tests.support.backends import free_port, wait_for


class Listening:
    """Each of `faults` is an ASGI wrapper, which is used for one request. `seen` lists the requests."""

    def __init__(self, settings):
        self.settings, self.faults, self.seen, self.port = settings, [], [], free_port()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        app = create_app(self.settings)

        async def faulty(scope, receive, send):
            if scope["type"] == "http":
                self.seen.append(f"{scope['method']} {scope['path']}")
                if self.faults:
                    return await self.faults.pop(0)(app, scope, receive, send)
            return await app(scope, receive, send)

        listener = socket.create_server(("127.0.0.1", self.port))
        self._server = uvicorn.Server(uvicorn.Config(faulty, log_config=None, timeout_graceful_shutdown=1))
        app.state.is_stopping = lambda: self._server.should_exit
        self._thread = threading.Thread(target=self._server.run, args=([listener],))
        self._thread.start()
        wait_for(lambda: self._server.started)

    def stop(self):
        self._server.should_exit = True
        self._thread.join()


@contextmanager
def listening(settings):
    api = Listening(settings)
    api.start()
    try:
        yield api
    finally:
        api.stop()


async def no_fault(app, scope, receive, send):
    await app(scope, receive, send)


async def cut_reply(app, scope, receive, send):
    """The request is applied, and the connection drops within the reply."""

    async def only_start(message):
        if message["type"] == "http.response.start":
            await send(message)
        else:
            raise ConnectionResetError

    await app(scope, receive, only_start)


def refused(error, retry_after="0"):
    reply = problem(error)
    reply.headers["Retry-After"] = retry_after
    return lambda _app, *exchange: reply(*exchange)


def foreign(status):
    """What a proxy, or another program on the port, would say."""
    return lambda _app, *exchange: PlainTextResponse("<h1>Hello</h1>", status)(*exchange)
