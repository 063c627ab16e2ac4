"""The day-ahead load table of the salp-bilstm-attention system, on its own data and with past weather only.

python -m benchmarks.load_table DATA [--test-days 5 365]
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from kitecast.jobs.local import run_job
from kitecast.jobs.spec import JobSpec
from kitecast.series.panel import Panel
from kitecast.series.read import read_panel

ROWS = 105_216
WEATHER = ["temp_max", "temp_min", "temp_mean", "humidity", "rainfall"]
UNTUNED = {"epochs": 80, "learning_rate": 0.01, "batch_size": 64, "hidden": 80, "second_hidden": 120, "dense": 200}


def untuned(name: str, architecture: str) -> dict:
    ranges = {key: value for key, value in UNTUNED.items() if key != "second_hidden" or "bilstm" in architecture}
    return {
        "name": name,
        "architectures": [architecture],
        "search": {"population": 1, "iterations": 1, "ranges": ranges},
    }


CANDIDATES = [
    untuned("GRU", "gru"),
    untuned("LSTM", "lstm"),
    untuned("BiLSTM with attention", "bilstm_attention"),
    {"name": "the same, PSO", "search": {"algorithm": "pso"}},
    {"name": "the same, salp"},
]


def source_rows(data: Path) -> Panel:
    return read_panel(data / "cn_cup2016_area2.csv", "Asia/Shanghai").until(ROWS)


def source_job(test_days: int, **fields: object) -> JobSpec:
    job = {"recipe": "salp-bilstm-attention", "kind": "load", "target": "load", "horizon": 96, "holidays": "CN"}
    return JobSpec.model_validate(job | {"past_covariates": WEATHER, "holdout": f"P{test_days}D"} | fields)


def row(data: Path, test_days: int, candidate: dict) -> str:
    panel, started = source_rows(data), time.perf_counter()
    result = run_job(source_job(test_days, type="compare", candidates=[candidate]), panel).result
    (scores,), search = result["table"], result["candidates"][candidate["name"]]["search"]
    mape = f"{scores['mape']:.2f}" if scores["mape"] else "absent"
    return (
        f"| {test_days} | {candidate['name']} | {mape} | {scores['rmse']:.1f} | {scores['mae']:.1f} "
        f"| {scores['r2']:.4f} | {time.perf_counter() - started:.0f} | {search['trials']} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with cn_cup2016_area2.csv")
    parser.add_argument("--test-days", type=int, nargs="+", default=[5, 365])
    parser.add_argument("--processes", type=int, default=2)
    args = parser.parse_args()
    print("| Test days | Model | MAPE % | RMSE MW | MAE MW | R2 | Seconds | Trials |")
    with ProcessPoolExecutor(args.processes, get_context("spawn")) as pool:
        for done in [pool.submit(row, args.data, days, one) for days in args.test_days for one in CANDIDATES]:
            print(done.result(), flush=True)


if __name__ == "__main__":
    main()
