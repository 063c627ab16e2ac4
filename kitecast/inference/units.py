"""Temperature and humidity in another unit, which differs too little in size to be told by size alone.

Only a column's name says that it is one of them: a river at 0.6 or 60 is the same river.
"""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from kitecast.inference.contract import ColumnRange

TEMPERATURE_NAME = re.compile(r"(?<![a-z])(temp(?!o)|dew|t_?(max|min|mean|avg|dew|air|2m))|temperatur|温|^t$")
HUMIDITY_NAME = re.compile(r"humid|(?<![a-z])(rh|(rel)?hum(?![a-z]))|湿度")

# Each unit's value at freezing, and its degrees to one kelvin.
TEMPERATURE_UNITS = {"Celsius": (0, 1), "Fahrenheit": (32, 1.8), "Kelvin": (273.15, 1)}
# In Celsius.
HOTTEST_AIR, WIDEST_SEASON, MILD, WARM_MONTH = 57.0, 42.0, 5.0, 15.0
# In kelvins from the month's usual temperature.
UNUSUAL_ANOMALY, IMPOSSIBLE_ANOMALY = 15, 24


class Sample(NamedTuple):
    """One column of one series in a request."""

    low: float
    high: float
    level: float
    telling: bool
    """Whether it is a lookback with readings enough to be compared with those of training."""


class ScaleVerdict(NamedTuple):
    plain: bool
    """Whether it can only be another unit."""
    reason: str


def is_temperature(column: str) -> bool:
    return bool(TEMPERATURE_NAME.search(column.lower()))


def other_unit(column: str, sample: Sample, trained: ColumnRange, months: Sequence[int]) -> ScaleVerdict | None:
    if trained.monthly:
        return _other_temperature(sample, trained, months)
    return _other_humidity(sample, trained) if _is_humidity(column) else None


def own_unit_bounds(column: str, trained: ColumnRange, months: Sequence[int]) -> tuple[float, float]:
    """Values between these are never taken for another unit."""
    if trained.monthly:
        own = _temperature_unit(trained)
        (freezing, degree), (usual, unusual, _) = TEMPERATURE_UNITS[own], _season(trained, months, own)
        middle, reach = freezing + degree * usual, 0.99 * degree * unusual
        return middle - reach, middle + reach
    if not _is_humidity(column):
        return -math.inf, math.inf
    return (2, math.inf) if trained.high > 2 else (-2, 2)


@lru_cache(maxsize=1024)
def _is_humidity(column: str) -> bool:
    return bool(HUMIDITY_NAME.search(column.lower()))


def _other_humidity(sample: Sample, trained: ColumnRange) -> ScaleVerdict | None:
    if 30 <= trained.high <= 110 and 0 <= sample.low <= sample.high <= 1.1 and sample.level < 1:
        return ScaleVerdict(True, "looks like a fraction where training had percent")
    if 0.3 <= trained.high <= 1.1 and 3 <= sample.level <= 110:
        return ScaleVerdict(True, "looks like percent where training had a fraction")
    return None


def _other_temperature(sample: Sample, trained: ColumnRange, months: Sequence[int]) -> ScaleVerdict | None:
    """Whether the values are far from the season's, and would be near them if they were in another unit."""
    own = _temperature_unit(trained)
    middle = (sample.low + sample.high) / 2
    celsius, (usual, unusual, is_known) = _celsius(middle, own), _season(trained, months, own)
    plain = True
    if is_known:
        # One day of a cold month can be as warm as summer, and a cold snap can read like Celsius for Fahrenheit.
        too_warm = celsius > usual + IMPOSSIBLE_ANOMALY and (sample.telling or middle > trained.high)
        too_cold = celsius < usual - IMPOSSIBLE_ANOMALY and (usual > WARM_MONTH or celsius < -2 * HOTTEST_AIR)
        plain = too_warm or too_cold
    if (anomaly := abs(celsius - usual)) > unusual:
        for unit in TEMPERATURE_UNITS:
            if abs(_celsius(middle, unit) - usual) < min(unusual, anomaly / 2):
                return ScaleVerdict(plain, f"for the season looks like {unit} where training had {own}")
    return None


def _season(trained: ColumnRange, months: Sequence[int], unit: str) -> tuple[float, float, bool]:
    """The usual Celsius of these months, how far from it is unusual, and whether training saw them all."""
    normals = [normal for month in months if (normal := trained.monthly[month]) is not None]
    if len(normals) < len(months):
        # Of a season that training never saw, all that is known is what air can do.
        return MILD, HOTTEST_AIR - MILD, False
    return _celsius(sum(normals) / len(normals), unit), UNUSUAL_ANOMALY, True


def _temperature_unit(trained: ColumnRange) -> str:
    if trained.low > 200:
        return "Kelvin"
    # A winter in Fahrenheit may stay under the hottest Celsius, but it varies more.
    wide_season = not trained.full_year and trained.high - max(trained.low, 0) > WIDEST_SEASON
    return "Fahrenheit" if trained.high > HOTTEST_AIR or wide_season else "Celsius"


def _celsius(value: float, unit: str) -> float:
    freezing, degree = TEMPERATURE_UNITS[unit]
    return (value - freezing) / degree
