"""Generated data, and the requests on it that the OpenAPI page shows. They work in the order given here."""

import numpy as np
import pandas as pd

from kitecast.types import Json

NAME = "example"
DAYS = 365


def red_noise(random: np.random.Generator, steps: int, memory: int) -> np.ndarray:
    """Return autocorrelated noise of unit variance, whose correlation decays over `memory` steps.

    With the same seed, a longer series begins with the values of a shorter one.
    """
    fading = np.exp(-np.arange(5 * memory) / memory)
    return np.convolve(random.normal(size=steps), fading / np.linalg.norm(fading))[:steps]


def generated_load(hours_ahead: int = 0) -> pd.DataFrame:
    """Return a year of a made-up town's hourly load in MW, with its temperature. Every call returns the same data."""
    hours = np.arange(24 * DAYS + hours_ahead)
    times = pd.date_range("2025-01-01", periods=len(hours), freq="h")
    weather, habits = np.random.default_rng(1), np.random.default_rng(2)

    def bump(at: float, width: float) -> np.ndarray:
        return np.asarray(np.exp(-(((hours % 24 - at) / width) ** 2)))

    season, day = np.cos(2 * np.pi * (hours / 24 - 20) / 365), np.cos(2 * np.pi * (hours - 15) / 24)
    temperature = 14 - 11 * season + 4 * day + 3.5 * red_noise(weather, len(hours), 72)
    at_work = np.where(times.day_of_week < 5, 1, 0.35)
    routine = 420 + at_work * (110 * bump(9, 2.5) + 120 * bump(14, 4)) + 150 * bump(19, 2.5)
    comfort = 9 * np.maximum(14 - temperature, 0) + 14 * np.maximum(temperature - 21, 0)
    load = routine + comfort + 9 * red_noise(habits, len(hours), 4)
    stamps = np.datetime_as_string(times.to_numpy(), "s")
    return pd.DataFrame({"timestamp": stamps, "load": load.round(1), "temperature": temperature.round(1)})


def generated_future(hours: int) -> Json:
    """Return the temperatures of the hours that follow the generated year."""
    rows = generated_load(hours).tail(hours)
    return {name: rows[name].tolist() for name in ("timestamp", "temperature")}


def generated_csv() -> bytes:
    return generated_load().to_csv(index=False).encode()


JOB: Json = {
    "dataset": NAME,
    "kind": "load",
    "target": "load",
    "horizon": 6,
    "lookback": 24,
    "future_covariates": ["temperature"],
    "time_budget_s": 20,
}


def prediction() -> Json:
    history = generated_load().tail(JOB["lookback"]).to_dict("list")
    return {"model": NAME, "history": history, "future": generated_future(JOB["horizon"])}
