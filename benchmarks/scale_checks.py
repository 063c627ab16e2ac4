"""How /predict's scale check judges real data: true windows that it refuses, and wrong units that it catches.

Ranges are learned on an early part of each file. Every later window is sent as it is, and some in other units.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import arguments, print_table
from kitecast.errors import InputError
from kitecast.inference.checks import cached_limits, check_window
from kitecast.inference.contract import Contract
from kitecast.inference.profiles import learn_profiles
from kitecast.inference.window import RequestWindow, TableValues
from kitecast.series.calendar import Calendar
from kitecast.series.columns.guess import named_quantities
from kitecast.series.faults import FaultLimits
from kitecast.series.grid import YEAR_S, Grid, Step
from kitecast.series.panel import Panel

# File: step, lookback, horizon. The first column is the target.
FILES = {
    "cn_cup2016_area2": ("PT15M", 672, 96),
    "vic_elec": ("PT30M", 336, 48),
    "isone_hourly": ("PT1H", 168, 24),
    "openstef_substation_287": ("PT15M", 672, 96),
    "pjm_10_zones": ("PT1H", 168, 24),
    "azmet_maricopa": ("P1D", 28, 7),
    "knmi_de_bilt": ("P1D", 7, 1),
    "coagmet_holyoke_2020": ("P1D", 14, 7),
    "camels_fr_odet": ("P1D", 30, 7),
    "camels_us_01031500": ("P1D", 30, 7),
    "portal_ndvi_monthly": ("P1M", 12, 3),
    "xilingol_ndvi_monthly": ("P1M", 12, 3),
}
MOST_WINDOWS, WRONG_EVERY = 2000, 50


def training_spans(panel: Panel) -> Iterator[tuple[str, int, int]]:
    year = round(YEAR_S / panel.grid.step.mean_seconds)
    spans = [("half the file", 0, len(panel) // 2), ("one year", 0, year)]
    spans += [("three months", quarter * year // 4, (quarter + 1) * year // 4) for quarter in range(4)]
    return ((name, start, stop) for name, start, stop in spans if stop - start >= 24 and stop < len(panel) * 0.9)


def wrong_units(column: str) -> dict[str, tuple[float, float]]:
    """By name, the factor and the offset."""
    if column == "temperature_f":
        return {"Celsius for Fahrenheit": (1 / 1.8, -32 / 1.8)}
    if "temperature" in named_quantities(column):
        return {"Fahrenheit for Celsius": (1.8, 32), "Kelvin for Celsius": (1, 273.15)}
    if column.startswith(("humidity", "rh_")):
        return {"percent and fraction": (0.01, 0)}
    if column in ("load", "demand", "aep"):
        return {"load x 1000": (1000, 0), "load / 1000": (0.001, 0)}
    if column in ("discharge", "runoff"):
        return {"flow x 1000": (1000, 0), "flow / 1000": (0.001, 0)}
    return {}


def judge(contract: Contract, end: np.datetime64, values: np.ndarray) -> tuple[str, str]:
    """Of `values` [column, lookback + horizon]: served, warned or refused, and why."""
    values, names, lookback = values[None].astype(np.float32), contract.history_columns, contract.lookback
    history = TableValues("history", names, values[..., :lookback], 1 - lookback)
    future = TableValues("future", names[1:], values[:, 1:, lookback:], 1)
    window = RequestWindow(contract, np.zeros(1, int), int(end.astype(int)), contract.horizon, history, future, [])
    try:
        check_window(window, [], cached_limits(contract))
    except InputError as error:
        if error.code == "wrong_scale":
            return "refused", error.detail
    unusual = [warning for warning in window.warnings if "less sure" in warning or "a code" in warning]
    return ("warned", unusual[0]) if unusual else ("served", "")


def trials(path: Path, step: str, lookback: int, horizon: int) -> Iterator[tuple[str, str, str, str]]:
    """(trained on, sent as, outcome, why) for each window."""
    frame = pd.read_csv(path)
    start, names = np.datetime64(frame.pop("timestamp")[0][:19], "s"), tuple(frame.columns)
    panel = Panel(Grid(Step.parse(step)), start, names, frame.to_numpy(float)[None])
    for span, first, stop in training_spans(panel):
        part = replace(panel, start=panel.times[first], values=panel.values[:, first:stop])
        faults = FaultLimits.learn(part.values[0, :, 0], spiky=names[0] in ("discharge", "runoff"))
        contract = Contract(
            **{"kind": "generic", "target": names[0], "step": step, "timezone": None, "gap": 0, "quantiles": ()},
            **{"history_columns": names, "future_columns": names[1:], "series": (), "categories": {}},
            horizon=horizon,
            lookback=lookback,
            calendar=Calendar(),
            profiles=learn_profiles(part, lookback, [faults]),
        )
        for number, origin in enumerate(range(stop, len(panel) - horizon, 1 + len(panel) // MOST_WINDOWS)):
            end, values = panel.times[origin - 1], panel.values[0, origin - lookback : origin + horizon].T
            if values.shape[1] < lookback:
                continue
            outcome = judge(contract, end, values)
            yield span, "true values", *outcome
            if number % WRONG_EVERY or outcome[0] == "refused":
                continue
            for position, column in enumerate(names):
                for unit, (factor, offset) in wrong_units(column).items():
                    wrong = values.copy()
                    wrong[position] = wrong[position] * factor + offset
                    verdict, why = judge(contract, end, wrong)
                    yield span, unit, verdict, why


def main() -> None:
    parser = arguments(__doc__, data=True)
    parser.add_argument("--verbose", action="store_true", help="say why each true window is refused or warned of")
    args = parser.parse_args()
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for name, settings in FILES.items():
        for span, unit, outcome, why in trials(args.data / f"{name}.csv", *settings):
            counts[unit, span][outcome] += 1
            if args.verbose and unit == "true values" and why:
                print(f"{name}, {span}, {outcome}: {why}")
    outcomes = ("refused", "warned", "served")
    shares = {key: [f"{count[one] / count.total():.1%}" for one in outcomes] for key, count in counts.items()}
    header = ["Sent as", "Trained on", "Windows", *map(str.title, outcomes)]
    print_table(header, ([*key, counts[key].total(), *shares[key]] for key in sorted(counts)))


if __name__ == "__main__":
    main()
