"""Running a whole job on this machine, for scripts and for hosts that have no database or broker."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from typing import NamedTuple

from kitecast.jobs.execution.runner import Runner, best_device, warm_up
from kitecast.jobs.planning.plan import Plan, make_plan
from kitecast.jobs.scheduling.scheduler import Scheduler
from kitecast.jobs.spec import JobSpec
from kitecast.jobs.tasks import JobOutput, Round, Task, TaskResult
from kitecast.series.panel import Panel


class _Call(NamedTuple):
    task: Task
    artifacts: dict[int, bytes]
    job_started: float


_runner: Runner
"""Each process of a pool sets its own."""


def run_job(
    spec: JobSpec,
    panel: Panel,
    device: str | None = None,
    on_round: Callable[[Round], object] = lambda _: None,
    processes: int = 1,
) -> JobOutput:
    started, plan = time.monotonic(), make_plan(spec, panel)
    scheduler = Scheduler(plan)
    artifacts: dict[int, bytes] = {}
    with _runners(plan, panel, device or best_device(), processes) as run_all:
        while True:
            tasks = scheduler.tasks
            results = run_all([_Call(task, {n: artifacts[n] for n in task.needs}, started) for task in tasks])
            artifacts |= {task.number: one.artifact for task, one in zip(tasks, results, strict=True) if one.artifact}
            finished = Round(tasks, [result.outcome for result in results], time.monotonic() - started)
            on_round(finished)
            if output := results[-1].output:
                return output
            scheduler.tell(finished)


@contextmanager
def _runners(
    plan: Plan, panel: Panel, device: str, processes: int
) -> Iterator[Callable[[list[_Call]], list[TaskResult]]]:
    if processes == 1:
        runner = Runner(plan, panel, device)
        yield lambda calls: [_run(call, runner) for call in calls]
        return
    with ProcessPoolExecutor(processes, get_context("spawn"), _start, (plan, panel, device)) as pool:
        yield lambda calls: list(pool.map(_run, calls))


def _start(plan: Plan, panel: Panel, device: str) -> None:
    global _runner
    warm_up()
    _runner = Runner(plan, panel, device)


def _run(call: _Call, runner: Runner | None = None) -> TaskResult:
    return (runner or _runner).run(call.task, call.artifacts, lambda: time.monotonic() - call.job_started)
