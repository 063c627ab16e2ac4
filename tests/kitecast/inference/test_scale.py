"""On generated daily weather, load and river flow. benchmarks/scale_checks.py does the same on real files."""

from functools import cache

import numpy as np
import pytest

from kitecast.inference import Predictor
from kitecast.inference.profiles import learn_profiles
from kitecast.series.faults import FaultLimits
from kitecast.series.grid import Grid, Step
from kitecast.series.panel import Panel
from tests.support.tiny_model import model_file

COLUMNS = ("load", "tmax", "humidity", "rain", "flow")
GRID, START, LOOKBACK = Grid(Step.parse("P1D")), np.datetime64("2020-01-01", "s"), 28
YEARS, SUMMER, WINTER = (0, 1096), (152, 244), (0, 91)
JANUARY, JULY = 1125, 1305


def generated(days=1461):
    rng = np.random.default_rng(0)
    winter = np.cos(2 * np.pi * (np.arange(days) - 15) / 365.25)
    rain = (rng.random(days) < 0.3 + 0.2 * winter) * rng.gamma(0.8, 8, days)
    flow = (0.2 + np.convolve(rain, 0.85 ** np.arange(40))[:days]) * 0.1 * 6**winter
    tmax = 16 - 11 * winter + rng.normal(0, 3, days)
    humidity = (70 + 12 * winter + rng.normal(0, 7, days)).clip(0, 100)
    return np.stack([800 + 200 * winter + rng.normal(0, 40, days), tmax, humidity, rain, flow], axis=-1)


TABLE = generated()


def profiles(table, first=0):
    return learn_profiles(Panel(GRID, GRID.times(START, 1, first)[0], COLUMNS, table[None]), LOOKBACK, [FaultLimits()])


@cache
def trained_on(first, stop):
    columns = {"history_columns": COLUMNS, "future_columns": COLUMNS[1:4]}
    return Predictor(model_file(step="P1D", lookback=LOOKBACK, profiles=profiles(TABLE[first:stop], first), **columns))


def sent(origin, column=None, change=None, tables=("history", "future")):
    request = {}
    for name, first, count, columns in (
        ("history", origin - LOOKBACK, LOOKBACK, COLUMNS),
        ("future", origin, 6, COLUMNS[1:4]),
    ):
        values = {one: TABLE[first : first + count, COLUMNS.index(one)] for one in columns}
        if column in columns and name in tables:
            values[column] = change(values[column])
        request[name] = {"timestamp": GRID.format(GRID.times(START, count, first))}
        request[name] |= {one: cells.tolist() for one, cells in values.items()}
    return request


@pytest.mark.parametrize("span", [YEARS, SUMMER, WINTER])
def test_every_true_window_is_served_whatever_season_training_saw(span):
    warned = [bool(trained_on(*span).predict(sent(origin))["warnings"]) for origin in range(1100, 1450, 3)]
    assert np.mean(warned) < 0.1 if span == YEARS else np.mean(warned) > 0.5


@pytest.mark.parametrize("span", [YEARS, SUMMER])
@pytest.mark.parametrize(
    ("column", "change", "word"),
    [
        ("load", lambda x: x * 1000, "in training"),
        ("load", lambda x: x / 1000, "in training"),
        ("load", lambda x: np.append(x[:-5], x[-5:] * 1000), "in training"),
        ("tmax", lambda x: x * 1.8 + 32, "Fahrenheit"),
        ("tmax", lambda x: x + 273.15, "Kelvin"),
        ("humidity", lambda x: x / 100, "fraction"),
    ],
)
def test_another_unit_is_refused_unless_it_is_meant(refused, span, column, change, word):
    predictor, request = trained_on(*span), sent(JULY, column, change)
    refused(predictor, request, "wrong_scale", f"history.{column}", word, f'"accept_scale": ["{column}"]')
    refused(predictor, request | {"accept_scale": ["rain"]}, "wrong_scale")
    warnings = predictor.predict(request | {"accept_scale": [column]})["warnings"]
    assert any(warning.startswith(f"history.{column} runs") for warning in warnings)


@pytest.mark.parametrize(("origin", "factor"), [(JANUARY, 1000), (JULY, 0.001)])
def test_a_river_in_litres_for_cubic_metres_is_refused(refused, origin, factor):
    refused(trained_on(*YEARS), sent(origin, "flow", lambda x: x * factor), "wrong_scale", "history.flow")


@pytest.mark.parametrize(("column", "change"), [("tmax", lambda x: x * 1.8 + 32), ("humidity", lambda x: x / 100)])
def test_a_weather_forecast_in_another_unit_is_refused_in_winter_too(refused, column, change):
    refused(trained_on(*YEARS), sent(JANUARY, column, change, ["future"]), "wrong_scale", f"future.{column}")


@pytest.mark.parametrize(
    ("origin", "column", "change"),
    [
        (JANUARY, "flow", lambda x: np.append(x[:-6], 6 * TABLE[:, 4].max() * 0.8 ** np.arange(6))),
        (JULY, "flow", lambda x: np.full_like(x, TABLE[:, 4].min() / 2)),
        (JULY, "tmax", lambda x: x + 15),
        (JANUARY, "tmax", lambda x: x - 25),
        (JULY, "rain", lambda x: np.append(x[:-1], 300)),
        (JULY, "rain", lambda x: np.full_like(x, 0.01)),
        (JULY, "load", lambda x: x * 2),
    ],
    ids=["record flood", "low flow", "heat wave", "cold snap", "cloudburst", "drizzle", "new customer"],
)
def test_unusual_values_are_served_with_a_warning(origin, column, change):
    reply = trained_on(*YEARS).predict(sent(origin, column, change))
    assert any(f".{column} runs" in warning for warning in reply["warnings"])
    assert not reply["degraded"]


@pytest.mark.parametrize("change", [np.zeros_like, lambda x: np.append(0 * x[:-1], 0.001)])
def test_a_dry_spell_is_ordinary(change):
    assert trained_on(*YEARS).predict(sent(JULY, "rain", change))["warnings"] == []


def test_a_misspelt_accepted_column_is_refused(refused):
    refused(trained_on(*YEARS), sent(JULY) | {"accept_scale": ["lod"]}, "unknown_column", "'lod'")


def test_a_few_wrong_readings_do_not_stretch_the_ranges():
    spoilt = TABLE.copy()
    spoilt[200:205], spoilt[700:705] = -900, 1e6
    spoilt[300, 0] = 0
    (clean,), (learned,) = profiles(TABLE), profiles(spoilt)
    for column in COLUMNS:
        assert (learned.ranges[column].low, learned.ranges[column].high) == (
            clean.ranges[column].low,
            clean.ranges[column].high,
        )
    assert clean.ranges["rain"].low == 0
    assert clean.ranges["rain"].high == pytest.approx(TABLE[:, 3].max())


def test_a_column_without_readings_or_change_is_never_refused():
    table = TABLE.copy()
    table[:, 1], table[:, 3] = np.nan, 0
    predictor = Predictor(
        model_file(
            step="P1D",
            lookback=LOOKBACK,
            profiles=profiles(table),
            history_columns=COLUMNS,
            future_columns=COLUMNS[1:4],
        )
    )
    assert predictor.predict(sent(JANUARY))["warnings"][0].startswith("history.rain")


@pytest.mark.parametrize("name", ["Templeton", "Dewsbury", "Tempe", "Rainham", "Humber", "Snowdon", "temp"])
@pytest.mark.parametrize("factor", [1000, 0.001])
def test_a_load_whose_name_looks_like_weather_is_still_refused_in_another_unit(refused, name, factor):
    load = 5 * TABLE[:, :1]
    learned = learn_profiles(Panel(GRID, START, (name,), load[None, :1096]), LOOKBACK, [FaultLimits()])
    terms = {"target": name, "history_columns": (name,), "future_columns": (), "profiles": learned}
    predictor = Predictor(model_file(step="P1D", lookback=LOOKBACK, **terms))
    stamps, values = GRID.format(GRID.times(START, LOOKBACK, JULY)), load[JULY : JULY + LOOKBACK, 0]
    assert predictor.predict({"history": {"timestamp": stamps, name: values.tolist()}})["warnings"] == []
    refused(predictor, {"history": {"timestamp": stamps, name: (values * factor).tolist()}}, "wrong_scale", name)
