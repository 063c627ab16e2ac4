"""The pre-trained network alone, beside a seasonal naive forecast, on real series that it never trained on.

Origins fall at any time of day. Each figure is the pinball loss over the levels 0.1 to 0.9, as a share of the naive
forecast's. The naive forecast repeats the day or the week before, whichever did better in the window's history, and
takes its quantiles from its errors there.
"""

import io
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import torch

from benchmarks.harness import arguments
from kitecast.models.pretrained.limits import context_steps
from kitecast.models.pretrained.network import WEIGHTS, PretrainedForecaster
from kitecast.series.calendar import Calendar
from kitecast.series.grid import DAY_S, Grid, Step

LEVELS = np.arange(1, 10) / 10
ORIGINS, SHORT_HISTORY_DAYS = 200, 5


@dataclass
class Case:
    file: str
    target: str
    covariates: str = ""
    holidays: str | None = None
    zone: str | None = None
    series: str | None = None


CASES = {
    **{f"PJM {zone}": Case("pjm_10_zones.csv", zone, "", "US", "America/New_York") for zone in ("aep", "comed", "dom")},
    **{f"ERCOT {zone}": Case("fev_ercot.csv", "load", "", "US", "America/Chicago", zone) for zone in ("coast", "east")},
    "Victoria": Case("vic_elec.csv", "demand", "temperature", "AU-VIC", "Australia/Melbourne"),
    "New England": Case("fev_gfc14.csv", "load", "temperature", "US"),
    "US utility": Case("gefcom2014_load.csv", "load", "temperature_f", "US"),
    "South China": Case("cn_cup2016_area2.csv", "load", "temp_max temp_min temp_mean humidity rainfall", "CN"),
    "City": Case("ieee_postcovid.csv", "load", "temperature cloud wind_speed"),
    "School": Case("school_building.csv", "load", "temperature"),
    "Substation": Case("openstef_substation_287.csv", "load", "temp radiation windspeed", "NL", "Europe/Amsterdam"),
    "Solar farm": Case("wpd_solar_farm.csv", "pv", "irradiance temperature", None, "Europe/London"),
    "Daily ET0": Case("knmi_de_bilt.csv", "et0", "tmax solar_radiation"),
    "Daily runoff": Case("camels_fr_odet.csv", "discharge", "precipitation tmean"),
}


def read_windows(case: Case, data: Path) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """Return the step, then the target, covariates and calendar from five weeks before each origin to a week after."""
    table = pd.read_csv(data / case.file)
    table = table[table["series"] == case.series] if case.series else table
    times = pd.to_datetime(table["timestamp"], utc=True).dt.tz_localize(None).to_numpy("M8[s]")
    step_s = int((times[1] - times[0]).astype(int))
    length = context_steps(step_s) + 7 * DAY_S // step_s
    rows = np.random.default_rng(0).integers(len(table) - length, size=(ORIGINS, 1)) + np.arange(length)
    calendar = Calendar(holidays=case.holidays).values(Grid(Step(step_s), case.zone), times)
    covariates = table[case.covariates.split()].to_numpy(np.float32)
    return step_s, table[case.target].to_numpy(np.float32)[rows], covariates[rows].mT, calendar[rows].mT


def seasonal_naive(history: np.ndarray, span: int, per_day: int) -> np.ndarray:
    """Return [origin, lead, level]. A missing reading is replaced by the one a season earlier."""
    forecasts = []
    for values in history:
        values = values[np.isfinite(values).argmax() :]
        errors = {lag: values[lag:] - values[:-lag] for lag in (per_day, 7 * per_day) if 2 * lag <= len(values)}
        errors = {lag: error for lag, error in errors.items() if np.isfinite(error).any()}
        if not errors:
            forecasts.append(np.full((span, len(LEVELS)), np.nan))
            continue
        lag = min(errors, key=lambda lag: np.nanmean(np.abs(errors[lag])))
        season = pd.DataFrame(values[len(values) % lag :].reshape(-1, lag)).ffill().to_numpy()[-1]
        spread = np.nanquantile(errors[lag], LEVELS) - np.nanmedian(errors[lag])
        forecasts.append(np.resize(season, span)[:, None] + spread)
    return np.array(forecasts)


def pinball(actual: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    misses = actual[..., None] - quantiles
    return np.maximum(LEVELS * misses, (LEVELS - 1) * misses).mean(2)


def score(case: Case, data: Path, weights: Path) -> dict[str, float]:
    step_s, target, covariates, calendar = read_windows(case, data)
    per_day, full = DAY_S // step_s, context_steps(step_s)
    scores = {}
    for name, lookback, span in [
        ("day ahead", full, per_day),
        ("week ahead", full, 7 * per_day),
        (f"day ahead from {SHORT_HISTORY_DAYS} days", SHORT_HISTORY_DAYS * per_day, per_day),
    ]:
        history, actual = target[:, full - lookback : full], target[:, full : full + span]
        window = slice(full - lookback, full + span)
        model = PretrainedForecaster(step_s, lookback, span, LEVELS, weights)
        inputs = (torch.tensor(table).split(20) for table in (history, covariates[..., window], calendar[..., window]))
        quantiles = torch.cat([model(*batch, torch.arange(span)) for batch in zip(*inputs, strict=True)]).numpy()
        naive = pinball(actual, seasonal_naive(history, span, per_day))
        scored = np.isfinite(naive)
        scores[name] = pinball(actual, quantiles)[scored].mean() / naive[scored].mean()
        scores[f"80% band, {name}"] = ((quantiles[..., 0] <= actual) & (actual <= quantiles[..., -1]))[scored].mean()
    return scores


def onnx_milliseconds(step_s: int, covariates: int) -> float:
    """Return the median CPU time of one forecast of a day, on one thread."""
    lookback, span = context_steps(step_s), DAY_S // step_s
    grid = Grid(Step(step_s))
    calendar = torch.tensor(Calendar().values(grid, grid.times(np.datetime64("2024-01-01"), lookback + span)).T)
    inputs = {
        "target": torch.randn(1, lookback),
        "covariates": torch.randn(1, covariates, lookback + span),
        "calendar": calendar[None].contiguous(),
        "leads": torch.arange(span),
    }
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            PretrainedForecaster(step_s, lookback, span, LEVELS),
            tuple(inputs.values()),
            file,
            input_names=list(inputs),
            dynamic_axes={name: {0: "batch"} for name in list(inputs)[:3]},
            opset_version=18,
            dynamo=False,
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file.getvalue(), options)
    feed, seconds = {node.name: inputs[node.name].numpy() for node in session.get_inputs()}, []
    for _ in range(500):
        started = time.thread_time()
        session.run(None, feed)
        seconds.append(time.thread_time() - started)
    return 1000 * float(np.median(seconds))


def main() -> None:
    parser = arguments(__doc__, data=True)
    parser.add_argument(
        "--weights", type=Path, default=WEIGHTS, help="the weights to score (default: the shipped ones)"
    )
    args = parser.parse_args()
    table = pd.DataFrame({name: score(case, args.data, args.weights) for name, case in CASES.items()}).T
    table.loc["Geometric mean"] = np.exp(np.log(table).mean())
    print(table.to_string(float_format="{:.2f}".format), end="\n\n")
    for step_s, covariates in [(3600, 0), (3600, 1), (900, 1), (900, 5)]:
        milliseconds = onnx_milliseconds(step_s, covariates)
        print(f"A day of {Step(step_s)} steps with {covariates} covariates takes {milliseconds:.2f} ms in onnxruntime.")


if __name__ == "__main__":
    main()
