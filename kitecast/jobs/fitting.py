"""The tasks that train one member: a trial on the validation spans, and a refit on more data."""

import math
import time
from dataclasses import replace

import numpy as np
import torch

from kitecast.jobs.bench import Bench
from kitecast.jobs.orders import FitOrders, RefitOrders, TrialOrders
from kitecast.jobs.plan import Setup
from kitecast.jobs.script import derived_seed
from kitecast.jobs.split import Span
from kitecast.jobs.tasks import Details, Done, Outcome, Task
from kitecast.models.member import Member
from kitecast.training.drill import Drill, Progress, Watch
from kitecast.training.examples import Examples
from kitecast.training.forecasts import Forecasts, pack
from kitecast.training.lesson import Lesson

WATCHED_WINDOWS = 400
SHORTEST_FIT_S = 0.3


def trial(bench: Bench, task: Task, orders: TrialOrders) -> Done:
    if orders.repeats is not None:
        return Done(Outcome(status="repeated", details={"repeats": orders.repeats}))
    setup, share = bench.plan.setups[task.candidate], orders.share
    # The latest span goes first: it has the most data behind it, so pruning is judged there.
    folds = bench.plan.split.folds[::-1]
    parts, runs, preparing_s, fit_s = [], [], 0.0, 1e-3
    for turn, fold in enumerate(folds):
        if _is_too_late(bench, task, orders):
            return Done(Outcome(status="skipped"))
        started = time.monotonic()
        lesson = bench.lesson(setup, fold.start)
        examples, later = lesson.examples.latest(share), lesson.validation(fold.stop)
        preparing_s = max(preparing_s, time.monotonic() - started)
        watches = not turn or setup.method.training.watches_every_epoch
        watch = _watch(setup, lesson, fold, () if turn else orders.bars) if watches else None
        drill = _drill(bench, task, orders, derived_seed(task.number), len(folds) - turn)
        started = time.monotonic()
        member, run = _fit(bench, task, lesson, examples, replace(drill, watch=watch, share=share))
        fit_s = max(fit_s, (time.monotonic() - started) / run.done)
        runs.append(run)
        if run.pruned:
            so_far = Details(curve=run.curve, milestones=run.milestones)
            return Done(Outcome(status="pruned", device=bench.device, details=so_far))
        parts.append(lesson.forecasts(later, member.predict(later)))
    forecasts = Forecasts.join(parts)
    score = forecasts.error(setup.method.search.metric)
    if not math.isfinite(score):
        return Done(Outcome(status="diverged", device=bench.device, details={"curve": runs[0].curve}))
    epochs = [run.epochs for run in runs if run.epochs]
    details: Details = {
        "curve": runs[0].curve,
        "milestones": runs[0].milestones,
        "epochs": round(sum(epochs) / len(epochs)) if epochs else None,
        "hurried": any(run.done < 1 for run in runs),
        "size": member.size,
        "serving_ms": member.serving_ms,
        "fit_s": fit_s / share,
        "preparing_s": preparing_s,
    }
    return Done(Outcome(status="complete", score=score, device=bench.device, details=details), forecasts.dumps())


def refit(bench: Bench, task: Task, orders: RefitOrders) -> Done:
    if _is_too_late(bench, task, orders):
        return Done(Outcome(status="skipped"))
    setup, pick = bench.plan.setups[task.candidate], orders.pick
    lesson, seed = bench.lesson(setup, orders.cutoff), derived_seed(pick.trial, pick.copy_number)
    examples = lesson.examples.bootstrap(seed) if setup.method.ensemble.method == "bagging" else lesson.examples
    drill = replace(_drill(bench, task, orders, seed, 1), epochs=pick.epochs)
    member, run = _fit(bench, task, lesson, examples, drill)
    if not member.predict(examples.rows(slice(64))).isfinite().all():
        return Done(Outcome(status="diverged", device=bench.device))
    return Done(
        Outcome(status="complete", device=bench.device, details={"done": run.done * lesson.done}), pack(member.state())
    )


def _fit(bench: Bench, task: Task, lesson: Lesson, examples: Examples, drill: Drill) -> tuple[Member, Progress]:
    torch.manual_seed(drill.seed)
    member = bench.member(bench.plan.setups[task.candidate], lesson, str(task.architecture), task.params)
    return member, member.fit(examples, drill)


def _drill(bench: Bench, task: Task, orders: FitOrders, seed: int, fits_left: int) -> Drill:
    seconds = math.inf
    if orders.seconds is not None:
        fits = len(bench.plan.split.folds) if task.stage == "trial" else 1
        seconds = max(min(orders.seconds / fits, _seconds_left(bench, task, orders) / fits_left), SHORTEST_FIT_S)
    training = bench.plan.setups[task.candidate].method.training
    return Drill(training, derived_seed(bench.plan.spec.seed, seed), bench.device, seconds=seconds, tick=bench.clock)


def _watch(setup: Setup, lesson: Lesson, fold: Span, bars: tuple[float, ...]) -> Watch:
    examples = lesson.validation(fold.stop)
    if setup.weighs_apart:
        examples = examples.rows(examples.origin <= float(np.median(examples.origin.numpy())))
    if setup.method.training.watches_every_epoch:
        examples = examples.rows(slice(WATCHED_WINDOWS))
    return Watch(examples, lambda output: lesson.forecasts(examples, output).error(setup.method.search.metric), bars)


def _is_too_late(bench: Bench, task: Task, orders: FitOrders) -> bool:
    return _seconds_left(bench, task, orders) < 0 and not orders.needed


def _seconds_left(bench: Bench, task: Task, orders: FitOrders) -> float:
    if task.deadline_s is None:
        return math.inf
    return task.deadline_s - (orders.reserve_s if bench.is_pressed else 0) - bench.clock()
