"""Following a job to its end, through dropped streams and restarts."""

import math
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from kitecast.client.errors import WaitTimeoutError
from kitecast.client.link import Link, log, path_of

UNFINISHED = ("queued", "running")
RESTART_S = 300
"""How long to wait for a server that stops answering after it has shown the job."""
SILENCE_S = 10
RECONNECT_S = 0.25
WORKER_START_S = 30


def follow(link: Link, job_id: int, timeout_s: float | None = None) -> Iterator[dict[str, Any]]:
    """Yield the job now and after each change. The last one yielded is the ended job, with its result."""
    path, deadline = path_of("jobs", job_id), time.monotonic() + (math.inf if timeout_s is None else timeout_s)

    def time_left() -> float:
        if (left := deadline - time.monotonic()) <= 0:
            raise WaitTimeoutError("wait_timeout", f"Job {job_id} has not ended after {timeout_s:g} s. It goes on.")
        return left

    job = link.call("GET", path)
    while job["status"] in UNFINISHED:
        yield job
        for job in link.events(f"{path}/events", min(time_left(), SILENCE_S)):
            if job["status"] not in UNFINISHED:
                break
            yield job
            time_left()
        else:
            time.sleep(RECONNECT_S)
        job = link.call("GET", path, retry_s=min(max(RESTART_S, link.retry_s), deadline - time.monotonic()))
    yield job


def watch(states: Iterator[dict[str, Any]], *, progress: bool) -> dict[str, Any]:
    """Return the job's last state. Meanwhile, show a progress bar on a terminal or in a notebook."""
    console, explain_at = Console(stderr=True), time.monotonic() + WORKER_START_S
    is_shown = progress and (console.is_terminal or console.is_jupyter)
    columns = "Job {task.fields[id]}", BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, disable=not is_shown, redirect_stdout=False) as bars:
        bar = bars.add_task("", total=1, id="")
        for job in states:
            bars.update(bar, completed=job["progress"], description=_caption(job), id=job["id"])
            if job["blocked"] and time.monotonic() > explain_at:
                log.warning("%s", job["blocked"])
                explain_at = math.inf
    return job


def _caption(job: dict[str, Any]) -> str:
    if job["blocked"]:
        return "waiting for a worker"
    return f"{timedelta(seconds=round(job['eta_s']))} left" if job["eta_s"] else str(job["status"])
