"""Default jobs on a million rows, as one series and as 1,000: their time beside their budget, and a slot's memory.

It also times the planning of a search of 10,000 trials, which goes on between its rounds.
"""

import time

import numpy as np
import pandas as pd

from benchmarks.harness import (
    WEATHER,
    arguments,
    finished,
    generated,
    meters,
    milliseconds,
    print_table,
    resident_mb,
    sampled,
    server,
    upload,
)
from kitecast.jobs.planning.plan import make_plan
from kitecast.jobs.scheduling.scheduler import Scheduler
from kitecast.jobs.spec import JobSpec
from kitecast.jobs.tasks import Outcome, Round
from kitecast.series.grid import Grid, Step
from kitecast.series.panel import Panel
from kitecast.types import Json
from tests.support.backends import wait_for

JOB = {"dataset": "large", "kind": "load", "target": "load"}
POPULATION = 50


def job_row(name: str, rows: pd.DataFrame, options: Json, job: Json) -> list[object]:
    with server() as running:
        upload(running.http, JOB["dataset"], rows, **options)
        wait_for(lambda: len(running.http.get("/status").json()["workers"]) == len(running.slots()))
        slots, started = running.slots(), time.perf_counter()
        with sampled(lambda: max(map(resident_mb, slots)), 0.02) as sizes_mb:
            ended = finished(running.http, JOB | job)
        figures = job["time_budget_s"], ended["elapsed_s"], time.perf_counter() - started, max(sizes_mb)
    return [name, *(f"{figure:,.0f}" for figure in figures), f"{ended['result']['metrics']['skill']:.3f}"]


def planning_row(trials: int) -> list[object]:
    """The trials do no work, and their scores are random."""
    load = generated(60, 24)[["load"]].to_numpy()[None]
    panel = Panel(Grid(Step.parse("PT1H")), np.datetime64("2024-01-01", "s"), ("load",), load)
    search = {"population": POPULATION, "iterations": trials // POPULATION}
    plan = make_plan(JobSpec(target="load", horizon=24, architectures=["mlp"], search=search), panel)
    rng, replay, rounds, spent_ms = np.random.default_rng(0), Scheduler(plan), [], 0.0
    details = {"epochs": 9, "hurried": False, "size": 9, "serving_ms": 0.1, "fit_s": 1}
    while replay.tasks[0].stage == "trial":
        outcomes = [
            Outcome(status="complete", score=score, details=details | {"milestones": [4 * score, 2 * score]})
            for score in rng.uniform(1, 2, len(replay.tasks))
        ]
        rounds.append(Round(replay.tasks, outcomes, len(rounds)))
        spent_ms += milliseconds(lambda: replay.tell(rounds[-1]))
    resuming_ms = milliseconds(lambda: Scheduler(plan).tell(*rounds))
    return [f"{trials:,}", f"{spent_ms / trials:.2f}", f"{resuming_ms / 1000:.1f}"]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--budgets", type=int, nargs="*", default=[20, 120], help="time_budget_s of each job")
    budgets = parser.parse_args().budgets
    one, many = generated(1_000_000 // 96, 96, start="1997-01-01"), meters(1000)
    cases = [
        ("One series", one, {}, {"horizon": 96, "future_covariates": WEATHER}),
        ("1,000 series", many, {"series_column": "series"}, {"horizon": 24, "future_covariates": ["temp_mean"]}),
    ]
    print_table(
        ["A million rows", "Budget, s", "The job's clock, s", "From submission, s", "Largest slot, MB", "Skill"],
        (job_row(*case, job | {"time_budget_s": budget}) for *case, job in cases for budget in budgets),
    )
    print()
    print_table(["Trials", "Planning, ms a trial", "Resuming at the end, s"], map(planning_row, (1000, 10_000)))


if __name__ == "__main__":
    main()
