"""Throwaway PostgreSQL and Redis servers on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import psutil
import psycopg
import pytest
import redis

_reservations = []


def free_port():
    """It stays bound, so Linux gives it to no other process. A server that names it can still listen on it."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    _reservations.append(reservation)
    return reservation.getsockname()[1]


def wait_for(condition, seconds=120, ignoring=()):
    """The first true value of `condition()`. The limit only keeps a broken test from hanging."""
    deadline, last_error = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if value := condition():
                return value
        except ignoring as error:
            last_error = error
        time.sleep(0.05)
    pytest.fail(f"Still waiting after {seconds} s. Last error: {last_error}")


class Backend:
    """A server that runs inside its `with` block, and can be crashed and started again there."""

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()

    def start(self):
        self.process = psutil.Popen(self.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **self.options)
        wait_for(self._answers, ignoring=(psycopg.OperationalError, redis.ConnectionError))

    def crash(self):
        with suppress(psutil.NoSuchProcess):
            self.process.send_signal(self.crash_signal)
        self.process.wait()


class Postgres(Backend):
    crash_signal = signal.SIGQUIT  # It saves nothing, and must replay its log to start again.

    def __init__(self):
        initdb = find_program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))
        self.programs = initdb.resolve().parent
        self._folder, port = tempfile.mkdtemp(dir="/tmp"), free_port()
        user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
        if user:
            shutil.chown(self._folder, user)
        self.options = {"user": user, "cwd": self._folder}
        setup = [initdb, "-D", "data", "-U", "kitecast", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run(setup, check=True, stdout=subprocess.DEVNULL, **self.options)
        self.command = [self.programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        self.command.append(
            "--timezone=Asia/Shanghai"
        )  # A zone other than UTC shows up a time that is read carelessly.
        self._url = f"postgresql://kitecast@127.0.0.1:{port}"

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def new_database(self):
        """Returns its URL."""
        name = f"test_{uuid4().hex}"
        with psycopg.connect(f"{self._url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self._url}/{name}"

    def drop_database(self, url):
        with psycopg.connect(f"{self._url}/postgres", autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _answers(self):
        psycopg.connect(f"{self._url}/postgres").close()
        return True


class Redis(Backend):
    crash_signal = signal.SIGKILL

    def __init__(self):
        port = free_port()
        self.command, self.options = (
            [find_program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""],
            {},
        )
        self.url = f"redis://127.0.0.1:{port}/0"

    def _answers(self):
        with redis.Redis.from_url(self.url) as connection:
            return connection.ping()


def find_program(program, *folders):
    path = shutil.which(program, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    if path is None:
        (pytest.fail if os.environ.get("REQUIRE_SERVERS") else pytest.skip)(f"{program} is not installed")
    return Path(path)
