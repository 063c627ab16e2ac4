"""The demo's steps, and what it prints."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from app import server
from app.cli.remote import connected
from app.demo.chart import save_chart
from app.demo.subjects import Subject
from app.settings import Settings
from kitecast.errors import InputError
from kitecast.text import printable
from kitecast.types import Json

NAME = "demo"
MOST_ROWS_PRINTED = 24


def demo(subject: Subject, budget_s: float, chart: Path, slots: int | None) -> None:
    if not chart.parent.is_dir():
        raise InputError("no_folder", f"There is no folder {chart.parent} for the chart.")
    print(printable(subject.label))
    with _throwaway_server(slots) as url, connected(url, key="", as_json=False) as client:
        dataset = client.upload(NAME, subject.table, timezone=subject.timezone)
        print("Uploaded {rows:,} rows at a step of {step}, from {start} to {end}.".format_map(dataset), flush=True)
        if dataset["series"]:
            raise InputError("many_series", "The demo takes a file of one series. `kitecast train` takes many.")
        client.train(NAME, time_budget_s=budget_s, **subject.job)
        model, holdout = client.model(NAME), client.holdout(NAME)
        history = client.rows(NAME)
        history = history.loc[: history[model["contract"]["target"]].last_valid_index()]
        forecast = client.predict(NAME, history, subject.future)
    _print_forecast(forecast)
    _print_skill(model["metrics"])
    save_chart(chart, subject.label, model, history, forecast, holdout)
    print(f"The chart is in {chart}. `kitecast serve` runs a server that keeps its data and models.")


@contextmanager
def _throwaway_server(slots: int | None) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        # Built from the defaults, so that KITECAST_* variables cannot point it at real data.
        settings = Settings.model_construct(data_dir=Path(folder), port=0, slots=slots or None, log_level="WARNING")
        with server.listen(settings) as listener, server.prepared_server(settings) as api:
            thread = threading.Thread(target=api.run, args=([listener],))
            thread.start()
            try:
                yield server.url_of(listener)
            finally:
                api.should_exit = True
                thread.join()


def _print_forecast(forecast: pd.DataFrame) -> None:
    table = forecast.drop(columns="degraded").rename_axis(None)
    print(f"\n{table.to_string(max_rows=MOST_ROWS_PRINTED, float_format='{:#.5g}'.format)}")


def _print_skill(metrics: Json) -> None:
    print("\nOn held-out data the MAE is {mae:.4g}; a naive forecast's is {naive_mae:.4g}.".format_map(metrics))
    if metrics["skill"] is not None:
        print(f"Skill over the naive forecast: {metrics['skill']:.0%}")
