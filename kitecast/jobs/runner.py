"""Runs a job's tasks. A worker keeps one for the job in hand, so that features are computed once."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from kitecast.jobs.assessing import assess
from kitecast.jobs.bench import Artifacts, Bench
from kitecast.jobs.finishing import finish
from kitecast.jobs.fitting import refit, trial
from kitecast.jobs.orders import AssessOrders, FinishOrders, RefitOrders, SelectOrders, TrialOrders
from kitecast.jobs.plan import Plan
from kitecast.jobs.selecting import select
from kitecast.jobs.tasks import Clock, Done, Task
from kitecast.series.panel import Panel


class Runner:
    def __init__(self, plan: Plan, panel: Panel, device: str) -> None:
        self._bench = Bench(plan, panel, device)
        if device != "cpu":
            torch.cuda.set_device(torch.device(device).index or 0)  # Graphs are captured on the current device.

    def run(self, task: Task, artifacts: Artifacts, clock: Clock) -> Done:
        started, self._bench.clock = time.monotonic(), clock
        with _cpu_set_for_training():
            done = _perform(self._bench, task, artifacts)
        outcome = done.outcome.model_copy(update={"seconds": time.monotonic() - started})
        return Done(outcome, done.artifact, done.product)


def _perform(bench: Bench, task: Task, artifacts: Artifacts) -> Done:
    match task.orders:
        case TrialOrders():
            return trial(bench, task, task.orders)
        case SelectOrders():
            return select(bench, task, task.orders, artifacts)
        case RefitOrders():
            return refit(bench, task, task.orders)
        case AssessOrders():
            return assess(bench, task, task.orders, artifacts)
        case FinishOrders():
            return finish(bench, task.orders, artifacts)


@contextmanager
def _cpu_set_for_training() -> Iterator[None]:
    threads = torch.get_num_threads()
    # Sums round differently for each number of threads, and tensors this small gain nothing from a second one.
    torch.set_num_threads(1)
    # Weights that decay toward zero become denormal, and a CPU is many times slower on those.
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


def best_device() -> str:
    return "cuda:0" if torch.cuda.is_available() else "cpu"


def warm_up() -> None:
    """Pays for the slow imports before a job's clock runs. Making an optimiser imports half of torch."""
    import kitecast.models.trees  # noqa: F401

    torch.optim.AdamW([torch.zeros(1, requires_grad=True)]).step()
