"""A whole job on this machine, for scripts and for hosts with no database or broker."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context

from kitecast.jobs.plan import Plan, make_plan
from kitecast.jobs.rounds import Replay
from kitecast.jobs.runner import Runner, best_device, warm_up
from kitecast.jobs.spec import JobSpec
from kitecast.jobs.tasks import Done, Product, Round, Task
from kitecast.series.panel import Panel

Errand = tuple[Task, dict[int, bytes], float]
"""A task, the artifacts that it needs, and when the job started."""

_runner: Runner
"""In a process of the pool."""


def run_job(
    spec: JobSpec,
    panel: Panel,
    device: str | None = None,
    on_round: Callable[[Round], None] = lambda _: None,
    processes: int = 1,
) -> Product:
    started, plan = time.monotonic(), make_plan(spec, panel)
    replay = Replay(plan)
    artifacts: dict[int, bytes] = {}
    with _runners(plan, panel, device or best_device(), processes) as run_all:
        while True:
            tasks = replay.tasks
            results = run_all([(task, {n: artifacts[n] for n in task.needs}, started) for task in tasks])
            artifacts |= {task.number: one.artifact for task, one in zip(tasks, results, strict=True) if one.artifact}
            finished = Round(tasks, [done.outcome for done in results], time.monotonic() - started)
            on_round(finished)
            if product := results[-1].product:
                return product
            replay.tell(finished)


@contextmanager
def _runners(plan: Plan, panel: Panel, device: str, processes: int) -> Iterator[Callable[[list[Errand]], list[Done]]]:
    if processes == 1:
        runner = Runner(plan, panel, device)
        yield lambda errands: [_run(errand, runner) for errand in errands]
        return
    with ProcessPoolExecutor(processes, get_context("spawn"), _start, (plan, panel, device)) as pool:
        yield lambda errands: list(pool.map(_run, errands))


def _start(plan: Plan, panel: Panel, device: str) -> None:
    global _runner
    warm_up()
    _runner = Runner(plan, panel, device)


def _run(errand: Errand, runner: Runner | None = None) -> Done:
    task, artifacts, started = errand
    return (runner or _runner).run(task, artifacts, lambda: time.monotonic() - started)
