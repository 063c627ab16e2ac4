"""The seven optimisers at an equal number of trials, on small real tasks.

python -m benchmarks.optimisers DATA [--seeds 4]

Each figure is the best validation error found, as a ratio to that of the default hyperparameters with the same seed.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from kitecast.jobs.local import run_job
from kitecast.jobs.spec import JobSpec
from kitecast.search.registry import OPTIMISERS
from kitecast.series.read import read_panel

SEARCH = {"population": 6, "iterations": 6, "folds": 1, "prune": False}
SMALL_NETWORK = {"architectures": ["mlp"], "search": SEARCH | {"ranges": {"epochs": 6, "dense_layers": 1}}}
TASKS = {
    "load, mlp": (
        "isone_hourly.csv",
        24 * 120,
        {"kind": "load", "target": "demand", "horizon": 6, "future_covariates": ["temperature_f"]} | SMALL_NETWORK,
    ),
    "runoff, mlp": (
        "camels_fr_odet.csv",
        2000,
        {"kind": "runoff", "target": "discharge", "horizon": 3, "future_covariates": ["precipitation"]} | SMALL_NETWORK,
    ),
    "ET0, trees": (
        "knmi_de_bilt.csv",
        1500,
        {"kind": "et0", "target": "et0", "horizon": 2, "future_covariates": ["tmax", "tmin"]}
        | {"architectures": ["trees"], "search": SEARCH},
    ),
}


def ratios(data: Path, task: str, seed: int) -> list[dict]:
    file, rows, job = TASKS[task]
    panel, found = read_panel(data / file).until(rows), []
    for algorithm in OPTIMISERS:
        rounds: list = []
        spec = job | {"type": "backtest", "refits": 1, "seed": seed, "ensemble": {"method": "best"}}
        spec["search"] = job["search"] | {"algorithm": algorithm}
        result = run_job(JobSpec.model_validate(spec), panel, on_round=rounds.append).result
        ratio = result["search"]["curve"][-1] / rounds[0].outcomes[0].score
        found.append(
            {"task": task, "seed": seed, "optimiser": algorithm, "ratio": ratio, "mae": result["metrics"]["mae"]}
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--processes", type=int, default=2)
    args = parser.parse_args()
    with ProcessPoolExecutor(args.processes, get_context("spawn")) as pool:
        runs = [pool.submit(ratios, args.data, task, seed) for task, seed in product(TASKS, range(args.seeds))]
        results = pd.DataFrame([row for run in runs for row in run.result()])
    alike = results.groupby(["task", "seed"])
    results["holdout"] = results["mae"] / alike["mae"].transform("mean")
    results["apart"] = results["ratio"] - alike["ratio"].transform("mean")
    by_optimiser = results.groupby("optimiser")
    table = results.pivot_table("ratio", "optimiser", "task")
    table["mean"], table["standard error"] = by_optimiser["ratio"].mean(), by_optimiser["apart"].sem()
    table["holdout MAE over all seven's"] = by_optimiser["holdout"].mean()
    print(np.round(table.sort_values("mean"), 3).to_string())


if __name__ == "__main__":
    main()
