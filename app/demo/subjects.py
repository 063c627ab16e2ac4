"""The data that the demo forecasts, and the job that it runs on that data."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from app import examples
from kitecast.types import Json


@dataclass(frozen=True)
class Subject:
    label: str
    table: pd.DataFrame | Path
    job: Json
    timezone: str | None = None
    future: Json | None = None
    """The future covariates of the steps that follow the table."""


def generated(horizon: int) -> Subject:
    return Subject(
        label="GENERATED DATA: a made-up town's hourly load, in MW",
        table=examples.generated_load(),
        job={"kind": "load", "target": "load", "horizon": horizon, "future_covariates": ["temperature"]},
        future=examples.generated_future(horizon),
    )


def from_file(path: Path, target: str, horizon: int, timezone: str | None, holidays: str | None) -> Subject:
    """Return a demo of a user's file. It uses only the target, since other columns may not be known in advance."""
    job = {"target": target, "horizon": horizon} | ({"holidays": holidays} if holidays else {})
    return Subject(f"{path.name}: {target}", path, job, timezone)
