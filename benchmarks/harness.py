"""What the benchmarks share: their arguments, a throwaway server, generated data, training over HTTP, and timing."""

import argparse
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path

import httpx
import numpy as np
import orjson
import pandas as pd
import psutil

from kitecast.inference import Predictor
from kitecast.types import Json
from tests.support.processes import Server

WEATHER = ["temp_max", "temp_min", "temp_mean", "humidity", "rainfall"]
ZONE = "Asia/Shanghai"


def arguments(description: str | None, *, data: bool = False) -> argparse.ArgumentParser:
    """With `data`, the first argument is the folder of real series."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    if data:
        parser.add_argument("data", type=Path, metavar="DATA", help="the folder of real series")
    return parser


@contextmanager
def server(*options: object, folder: Path | None = None, **environment: str) -> Iterator[Server]:
    """`kitecast serve` on loopback, with `.http`, `.url`, `.process` and `.slots()`.

    Its data and log are in `folder`, a temporary one by default. Its errors are shown if the benchmark fails.
    """
    with ExitStack() as stack:
        folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        log = stack.enter_context((folder / "server.log").open("a"))
        command = ("serve", "--data-dir", folder / "data", *options)
        try:
            running = stack.enter_context(Server(*command, cwd=folder, log=log, **environment))
            running.http.timeout = 600
            yield running
        except BaseException:
            lines = Path(log.name).read_text().splitlines()
            print(*[line for line in lines if "INFO" not in line.upper()][-40:], sep="\n", file=sys.stderr)
            raise
        running.process.terminate()
        running.process.wait()


def generated(days: int, steps_a_day: int, seed: int = 0, start: object = "2024-01-01") -> pd.DataFrame:
    """Load and its daily weather."""
    rng, count = np.random.default_rng(seed), days * steps_a_day
    times = pd.date_range(start, periods=count, freq=pd.Timedelta(days=1) / steps_a_day)
    mean = (20 - 8 * np.cos(np.arange(days) / 58) + rng.normal(0, 2, days)).repeat(steps_a_day)
    humidity, rainfall = rng.uniform(40, 95, days), rng.gamma(0.3, 10, days)
    weather = [mean + 4, mean - 4, mean, humidity.repeat(steps_a_day), rainfall.repeat(steps_a_day)]
    daily = 1500 * np.sin(np.pi * np.arange(count) / steps_a_day) ** 2 * np.where(times.day_of_week < 5, 1, 0.6)
    load = 4000 + daily + 60 * np.abs(mean - 18) + rng.normal(0, 40, count)
    columns = {name: values.round(1) for name, values in zip(WEATHER, weather, strict=True)}
    return pd.DataFrame({"timestamp": np.datetime_as_string(times.to_numpy(), "s"), "load": load.round(3), **columns})


def meters(count: int, days: int = 42) -> pd.DataFrame:
    """Hourly series, one after another, told apart by the column `series`."""
    each = (generated(days, 24, seed)[["timestamp", "load", "temp_mean"]] for seed in range(count))
    return pd.concat([meter.assign(series=f"meter-{at}") for at, meter in enumerate(each)], ignore_index=True)


def checked(reply: httpx.Response) -> httpx.Response:
    if reply.is_error:
        sys.exit(f"{reply.request.method} {reply.request.url.path}: {reply.text[:500]}")
    return reply


def upload(http: httpx.Client, name: str, rows: pd.DataFrame | bytes, **options: str) -> Json:
    content = rows if isinstance(rows, bytes) else rows.to_csv(index=False).encode()
    form = {"name": name, "timezone": ZONE} | options
    return checked(http.post("/datasets", data=form, files={"file": ("rows.csv", content)})).json()


def wait_for_job(http: httpx.Client, job: Json, is_there: Callable[[Json], object]) -> Json:
    while not is_there(job := checked(http.get(f"/jobs/{job['id']}")).json()):
        if job["ended_at"]:
            sys.exit(f"The job ended as {job['status']}: {job['error']}")
        time.sleep(0.2)
    return job


def finished(http: httpx.Client, job: Json) -> Json:
    """Submit a job, and return it once it has succeeded."""
    return wait_for_job(http, checked(http.post("/jobs", json=job)).json(), lambda job: job["status"] == "succeeded")


def train(http: httpx.Client, rows: pd.DataFrame, options: Json, job: Json) -> Predictor:
    """Upload the rows as the job's dataset, run the job, and fetch its model."""
    upload(http, job["dataset"], rows, **options)
    ended = finished(http, job)
    return Predictor(checked(http.get(f"/models/{ended['model']}@{ended['version']}/onnx")).content)


def body(name: str, model: Predictor, rows: pd.DataFrame, origin: int) -> bytes:
    """A request for /predict that brings its history. `origin` counts the steps of one series."""
    contract, keys = model.contract, [column for column in ("timestamp", "series") if column in rows]
    step = rows.groupby("series").cumcount() if contract.series else rows.index.to_series()
    history = rows.loc[step.between(origin - contract.lookback, origin - 1), [*keys, *contract.history_columns]]
    future = rows.loc[step.between(origin, origin + contract.span - 1), [*keys, *contract.future_columns]]
    return orjson.dumps({"model": name, "history": history.to_dict("list"), "future": future.to_dict("list")})


def milliseconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - started)


def median_ms(call: Callable[[], object], repeats: int) -> float:
    return statistics.median(milliseconds(call) for _ in range(repeats))


@contextmanager
def sampled(measure: Callable[[], float], pause_s: float = 0.005) -> Iterator[list[float]]:
    """What `measure` gives at the start of the block, and again and again during it."""
    samples, stop = [measure()], threading.Event()

    def keep_sampling() -> None:
        while not stop.wait(pause_s):
            samples.append(measure())

    with ThreadPoolExecutor(1) as pool:
        sampling = pool.submit(keep_sampling)
        try:
            yield samples
        finally:
            stop.set()
        sampling.result()


def resident_mb(process: psutil.Process) -> float:
    with suppress(psutil.NoSuchProcess):
        return process.memory_info().rss / 2**20
    return 0


def print_table(header: list[str], rows: Iterable[Iterable[object]]) -> None:
    """As Markdown."""
    for cells in chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(str, cells)), "|", flush=True)
