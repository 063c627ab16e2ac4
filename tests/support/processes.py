"""Kitecast's commands as real processes."""

import os
import subprocess
import sys
from contextlib import suppress

import httpx
import psutil

from tests.support.backends import free_port, wait_for


def run_kitecast(*arguments, cwd, **environment):
    """Run a command to its end."""
    command = [sys.executable, "-m", "app", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=300)


class Command:
    """A command that keeps running. Leaving its `with` block ends it and all that it started."""

    def __init__(self, *arguments, cwd, log=None, **environment):
        command, variables = [sys.executable, "-m", "app", *map(str, arguments)], os.environ | environment
        self.process = psutil.Popen(command, cwd=cwd, env=variables, stdout=log, stderr=log, process_group=0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def slots(self):
        return self.process.children(recursive=True)

    def kill(self):
        """As a power cut would: nothing gets to tidy up."""
        with suppress(psutil.NoSuchProcess):
            self.process.suspend()
            for process in [*self.slots(), self.process]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()


class Server(Command):
    def __init__(self, *arguments, cwd, port=None, **environment):
        port = port or free_port()
        super().__init__(*arguments, cwd=cwd, KITECAST_PORT=str(port), **environment)
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        try:
            wait_for(self._answers, ignoring=httpx.TransportError)
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.http.close()
        self.kill()

    def _answers(self):
        assert self.process.poll() is None, "the server has exited"
        return self.http.get("/health").is_success


def have_ended(processes):
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))
