"""Follows a page as its reader would: each block in turn, in one shell and one Python session.

Two things are changed: the training effort (see effort.py), and the addresses, which become the test's own. No other
address can be reached. A block that names one is refused, curl is pinned to the test's server, Python is held by
confined/sitecustomize.py, and no other program that opens sockets is on the PATH.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlsplit

from sqlalchemy import select

from app.db import Database
from app.jobs.tables import Job
from app.settings import Settings
from app.supervisor import ONE_THREAD
from app.system.tables import SlotRow
from tests.docs.effort import quick_code, quick_job
from tests.docs.pages import ROOT, examples
from tests.support.backends import free_port, wait_for
from tests.support.processes import Command, Server
from tests.support.receiver import receiving

PATIENCE_S = 900
KEEPS_RUNNING = re.compile(r"^((?:\w+=\S+ )*kitecast (?:serve|worker)\b.*)$", re.MULTILINE)
ADDRESS = re.compile(r"(?<=://)[^/\s'\"]+|/dev/(?:tcp|udp)\S*|\b(?:localhost|\d+\.\d+\.\d+\.\d+):\d+")
PYTHON_SESSION = """
import json, os, sys
done, names = os.dup(1), {}
os.dup2(2, 1)
for line in sys.stdin:
    exec(json.loads(line), names)
    os.write(done, b"done\\n")
"""


class BrokenExampleError(AssertionError):
    pass


class Reader(ExitStack):
    """`addresses` maps those that the pages name, such as a database's URL, to the test's own."""

    def __init__(self, folder, addresses=None, programs=()):
        super().__init__()
        self.port, receiver = free_port(), self.enter_context(receiving())
        self._addresses = (addresses or {}) | {
            "localhost:8000": f"127.0.0.1:{self.port}",
            "0.0.0.0": "127.0.0.1",
            "https://dispatch.example": f"http://{receiver.host}",
            "dispatch.example": receiver.host,
        }
        self._own = {found for own in self._addresses.values() for found in ADDRESS.findall(own)}
        self._folder, self._state = folder / "reader", folder / "variables"
        self._folder.mkdir()
        self._start_variables = ONE_THREAD | {
            "PATH": str(self._make_programs(folder / "bin", programs)),
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent / "confined"), str(ROOT)]),
            "EXAMPLE_PORTS": " ".join(str(urlsplit(f"//{own}").port) for own in self._own),
            "KITECAST_URL": f"http://127.0.0.1:{self.port}",
            "KITECAST_SLOTS": "1",
            "KITECAST_LOG_LEVEL": "WARNING",
        }
        self._variables = dict(self._start_variables)
        self._server = self._database = self._python = None
        self._running = self.enter_context(ExitStack())

    def follow(self, page):
        """It starts with what the server has stored, but with no file or variable of an earlier page."""
        for file in filter(Path.is_file, self._folder.iterdir()):
            file.unlink()
        self._variables, self._python = dict(self._start_variables), None
        blocks = examples(page)
        for block in blocks:
            try:
                getattr(self, f"run_{block.language}")(self._addressed(block.text))
                if block.language == "json" or block is blocks[-1]:  # Other blocks must do their own waiting.
                    self._await_jobs()
            except BrokenExampleError as error:
                raise BrokenExampleError(f"{block.where}\n{block.text}\n{error}") from None

    def run_sh(self, text):
        for part in filter(str.strip, KEEPS_RUNNING.split(quick_code(text))):
            (self._keep_running if KEEPS_RUNNING.fullmatch(part) else self._run_to_end)(part)

    def run_python(self, text):
        log = self._state.with_name("python.log")
        if self._python is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.enter_context(log.open("w"))}
            command = [sys.executable, "-c", PYTHON_SESSION]
            self._python = self.enter_context(subprocess.Popen(command, text=True, **pipes, **self._surroundings()))
            self.callback(self._python.kill)
        print(json.dumps(quick_code(text)), file=self._python.stdin, flush=True)
        if not self._python.stdout.readline():
            raise BrokenExampleError(log.read_text())

    def run_json(self, text):
        """One that names a dataset is a job."""
        try:
            job = json.loads(text)
        except ValueError as error:
            raise BrokenExampleError(error) from None
        if "dataset" in job:
            reply = self._server.http.post("/jobs", json=quick_job(job))
            if not reply.is_success:
                raise BrokenExampleError(reply.text)

    def _addressed(self, text):
        for written, own in self._addresses.items():
            text = text.replace(written, own)
        if others := set(ADDRESS.findall(text)) - self._own:
            raise BrokenExampleError(f"{others} is not one of the test's own addresses")
        return text

    def _run_to_end(self, text):
        script = f"set -aeuo pipefail\nshopt -s inherit_errexit\n{text}\nenv -0 > {shlex.quote(str(self._state))}"
        command = [shutil.which("bash"), "--norc", "-c", script]
        run = subprocess.run(
            command, input="", capture_output=True, text=True, timeout=PATIENCE_S, **self._surroundings()
        )
        print(run.stdout[-3000:], run.stderr[-3000:])
        if run.returncode:
            raise BrokenExampleError(f"Exit code {run.returncode}\n{run.stdout[-1000:]}\n{run.stderr[-1000:]}")
        self._variables = dict(pair.split("=", 1) for pair in self._state.read_text().split("\0") if pair)

    def _keep_running(self, line):
        """As in a terminal of its own. A new server takes the place of the last."""
        words = shlex.split(line, comments=True)
        at = words.index("kitecast")
        arguments, variables = words[at + 1 :], self._variables | dict(word.split("=", 1) for word in words[:at])
        if arguments[0] == "worker":
            self._running.enter_context(Command(*arguments, cwd=self._folder, **variables))
            wait_for(lambda: self._query(select(SlotRow.id)), PATIENCE_S)
            return
        self._running.close()
        self._server = self._running.enter_context(Server(*arguments, cwd=self._folder, port=self.port, **variables))
        data_dir = arguments[arguments.index("--data-dir") + 1] if "--data-dir" in arguments else "kitecast-data"
        settings = Settings(data_dir=self._folder / data_dir, database_url=variables.get("KITECAST_DATABASE_URL"))
        self._database = self._running.enter_context(closing(Database(settings)))

    def _await_jobs(self):
        """From the database, since a page may have turned keys on."""
        if self._server:
            wait_for(lambda: not self._query(select(Job.id).where(Job.status.in_(["queued", "running"]))), PATIENCE_S)
            if failed := self._query(select(Job.id, Job.error).where(Job.status == "failed")):
                raise BrokenExampleError(f"A job failed: {failed}")

    def _query(self, query):
        with self._database.read() as session:
            return session.execute(query).all()

    def _surroundings(self):
        return {"cwd": self._folder, "env": self._variables}

    def _make_programs(self, folder, others):
        pinned = f"--connect-to ::127.0.0.1:{self.port} --noproxy '*' --proto =http"
        commands = {
            "kitecast": f"{shlex.quote(sys.executable)} -m app",
            "curl": f"{shutil.which('curl')} -q --fail-with-body --no-progress-meter {pinned}",
        }
        folder.mkdir()
        for name, command in commands.items():
            (folder / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (folder / name).chmod(0o700)
        for program in [*filter(None, map(shutil.which, ("cat", "env", "jq"))), *others]:
            (folder / Path(program).name).symlink_to(program)
        return folder
