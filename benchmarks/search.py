"""Search speed beside a plain PyTorch loop and Optuna, on the GPU if there is one. It needs no service.

python -m benchmarks.search DATA [--cases salp plain parts optuna kite] [--optuna-minutes 30]
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from benchmarks import plain_search, search_parts
from benchmarks.load_table import source_job, source_rows
from kitecast.jobs.execution.runner import best_device
from kitecast.jobs.local import run_job
from kitecast.jobs.planning.plan import Plan, make_plan
from kitecast.jobs.spec import JobSpec
from kitecast.jobs.tasks import Round
from kitecast.search.ranges import Params
from kitecast.series.grid import Grid, Step
from kitecast.series.panel import Panel

CASES = ["salp", "plain", "parts", "optuna", "kite"]
DEVICE = best_device()
CORES = torch.get_num_threads() if DEVICE == "cpu" else 1
SAMPLED_TRIALS = 20


@dataclass(frozen=True)
class Search:
    seconds: float
    """Of the whole job: starting its processes, the search, the refits, scoring and export."""
    generations: list[Round]

    @property
    def candidates(self) -> list[Params]:
        return [task.params for generation in self.generations for task in generation.tasks]

    @property
    def sample(self) -> list[Params]:
        picks = np.random.default_rng(0).choice(len(self.candidates), SAMPLED_TRIALS, replace=False)
        return [self.candidates[pick] for pick in picks]

    @property
    def mean_trial_s(self) -> float:
        return float(np.mean([outcome.seconds for generation in self.generations for outcome in generation.outcomes]))

    def seconds_to_reach(self, error: float) -> float:
        """Until a trial as good had ended. Starting the processes counts."""
        for generation in self.generations:
            busy_until, good = np.zeros(CORES), []
            for outcome in generation.outcomes:  # Each went to the first process that was free.
                busy_until[process := busy_until.argmin()] += outcome.seconds
                good += [busy_until[process]] if (outcome.score or np.inf) <= error else []
            if good:
                return generation.ended_s - busy_until.max() + min(good)
        return np.inf


def ours(spec: JobSpec, panel: Panel) -> Search:
    rounds: list[Round] = []
    result = run_job(spec, panel, DEVICE, rounds.append, CORES).result
    scores = {name: round(result["metrics"][name] or np.nan, 2) for name in ("rmse", "mape")}
    print(f"{spec.recipe}: {rounds[-1].ended_s:.0f} s for the whole job; {result['search']['trials']}")
    print(f"  validation RMSE {result['search']['curve'][-1]:.4g}; test {scores}", flush=True)
    return Search(rounds[-1].ended_s, [one for one in rounds if one.tasks[0].stage == "trial"])


def against_plain(search: Search, plan: Plan, panel: Panel) -> None:
    seconds = len(search.candidates) * plain_search.plain_seconds(plan, panel, DEVICE, search.sample)
    print(f"plain loop on the same candidates, scaled up from an epoch each of {SAMPLED_TRIALS}: {seconds:.0f} s")
    print(f"  ours is {seconds / search.seconds:.0f} times as fast", flush=True)


def against_optuna(search: Search, plan: Plan, panel: Panel, minutes: float) -> None:
    """Optuna runs on one core, and its time is divided by the cores, as if it scaled perfectly."""
    torch.set_num_threads(1)
    study = plain_search.optuna_search(plan, panel, len(search.candidates), 60 * minutes)
    best, test = study.best_trial, plain_search.plain_test_scores(plan, panel, study.best_params)
    theirs, reached = best.user_attrs["cpu_s"] / CORES, search.seconds_to_reach(best.value)
    print(
        f"Optuna, {len(study.trials)} trials: best validation RMSE {best.value:.4g} after {theirs:.0f} s; test {test}"
    )
    print(f"  ours had as good after {reached:.0f} s, {theirs / reached:.1f} times sooner", flush=True)


def sensor_task() -> tuple[JobSpec, Panel]:
    """The shape of the kite recipe's source, generated: 10,000 rows of 8 sensors, 12 steps in and 1 out."""
    rng, steps = np.random.default_rng(0), np.arange(10_000)[:, None]
    sensors = np.sin(steps / rng.uniform(3, 60, 8)) + rng.normal(0, 0.1, (len(steps), 8))
    target = np.roll(np.tanh(sensors @ rng.normal(size=8)) + sensors[:, 0] * sensors[:, 1], 1)
    names = [f"sensor{number}" for number in range(8)]
    values = np.column_stack([target + rng.normal(0, 0.05, len(target)), sensors])[None]
    panel = Panel(Grid(Step.parse("PT1M")), np.datetime64("2025-01-01", "s"), ("y", *names), values)
    return JobSpec(recipe="kite-transformer-lstm", target="y", horizon=1, lookback=12, past_covariates=names), panel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with cn_cup2016_area2.csv")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--optuna-minutes", type=float, default=30, help="of one core, after which no trial starts")
    args = parser.parse_args()
    print(f"{CORES} cores" if DEVICE == "cpu" else torch.cuda.get_device_name(), "with torch", torch.__version__)
    torch.set_flush_denormal(True)  # Our workers do, so the peers may.
    if "kite" in args.cases:
        ours(*sensor_task())
    if args.cases == ["kite"]:
        return
    spec, panel = source_job(5), source_rows(args.data)
    search, plan = ours(spec, panel), make_plan(spec, panel)
    if "plain" in args.cases:
        against_plain(search, plan, panel)
    if "parts" in args.cases and DEVICE == "cpu":
        for part, factor in search_parts.factors(spec, panel, search.sample, search.mean_trial_s).items():
            print(f"| {part} | {factor:.1f} |", flush=True)
    if "optuna" in args.cases and DEVICE == "cpu":
        against_optuna(search, plan, panel, args.optuna_minutes)


if __name__ == "__main__":
    main()
