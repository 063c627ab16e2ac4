"""Tell a column in the wrong unit, which is refused, from one that is only unusual, which is served with a warning."""

from collections.abc import Sequence, Set
from itertools import product

import numpy as np

from kitecast.errors import InputError
from kitecast.inference.contract import ColumnRange
from kitecast.inference.profiles import level_of
from kitecast.inference.units import Sample, ScaleVerdict, other_unit, own_unit_bounds
from kitecast.inference.window import TableValues, Window
from kitecast.text import in_series, quoted
from kitecast.types import Floats

SENTINELS = (-999, -9999, -99999)
UNUSUAL_MARGIN, UNUSUAL_FACTOR = 0.1, 3
# How many times beyond training a level must be to be another unit. A river that was learned in one summer can rise
# a hundredfold, so without a full year little short of kW for MW is plain.
STEADY_FACTOR, VARIABLE_FACTOR, LONE_FACTOR, PART_YEAR_FACTOR = 4, 20, 100, 300

Place = tuple[int, str]
"""A row of a window, and a column."""


def check_scale(window: Window, accepted: Sequence[str], doubtful: Set[Place] | None = None) -> None:
    """With `doubtful`, the rest is known to be usual."""
    contract = window.contract
    if unknown := [column for column in accepted if column not in contract.input_columns]:
        raise InputError(
            "unknown_column", f"accept_scale has {quoted(unknown)}. The columns are {quoted(contract.input_columns)}."
        )
    judged = set(product(range(len(window.series)), contract.input_columns)) if doubtful is None else doubtful
    for table in window.tables:
        _blank_sentinels(window, table)
        for column, verdicts in _judge_table(window, table, judged).items():
            refused = [row for row, verdict in verdicts.items() if verdict.plain and column not in accepted]
            first, *others = refused or verdicts
            fact = f"{table.name}.{column}{in_series(window.ids([first]))} {verdicts[first].reason}."
            if others:
                fact += f" It is also out of line{in_series(window.ids(others))}."
            if refused:
                raise InputError(
                    "wrong_scale",
                    f'{fact} Send it in the unit of training, or add "accept_scale": ["{column}"] if this is meant.',
                )
            window.warnings.append(f"{fact} The forecast is less sure than usual.")


def _blank_sentinels(window: Window, table: TableValues) -> None:
    if not np.fmin.reduce(table.values, axis=None) <= max(SENTINELS):
        return
    profiles = [window.contract.profiles[series] for series in window.series]
    for position, column in enumerate(table.columns):
        values = table.values[:, position]
        floors = [_usual(profile.ranges[column])[0] if column in profile.ranges else 0 for profile in profiles]
        marked = np.isin(values, SENTINELS) & (values < np.array(floors)[:, None])
        if marked.any():
            window.warnings.append(
                f"{table.name}.{column} has {values[marked][0]:g}{in_series(window.ids(marked.any(axis=1)))}, a code "
                "for no reading: treated as missing."
            )
            values[marked] = np.nan


def _judge_table(window: Window, table: TableValues, judged: Set[Place]) -> dict[str, dict[int, ScaleVerdict]]:
    """By column and by row of `table`, whatever is not ordinary."""
    found: dict[str, dict[int, ScaleVerdict]] = {}
    for row, at in sorted((row, table.columns.index(column)) for row, column in judged if column in table.columns):
        column, cells = table.columns[at], table.values[row, at]
        sample = sample_of(window, table, cells, float(np.fmin.reduce(cells)), float(np.fmax.reduce(cells)))
        trained = window.contract.profiles[window.series[row]].ranges.get(column)
        if trained and (verdict := judge(column, sample, trained, window.months(table))):
            found.setdefault(column, {})[row] = verdict
    return found


def sample_of(window: Window, table: TableValues, cells: Floats, low: float, high: float) -> Sample:
    """`cells` are one series' column of `table`, and lie from `low` to `high`."""
    level, is_telling = level_of(cells, window.contract.lookback)
    return Sample(low, high, level, is_telling and table is window.history)


def surely_usual(column: str, trained: ColumnRange, months: Sequence[int], *, is_history: bool) -> tuple[float, float]:
    """Bounds within which a column has no sentinel and gets no verdict, whatever its level."""
    (quiet, busy), (least, most) = _usual_levels(trained, is_history), _usual_levels(trained, False)
    floor, ceiling = max(quiet, least) / UNUSUAL_FACTOR, UNUSUAL_FACTOR * min(busy, most)
    lows, highs = zip(
        _usual(trained), own_unit_bounds(column, trained, months), (floor or -ceiling, ceiling), strict=True
    )
    return max(lows), min(highs)


def judge(column: str, sample: Sample, trained: ColumnRange, months: Sequence[int]) -> ScaleVerdict | None:
    """Every comparison is false for a column of nulls, and those of the level for a column of zeros."""
    size, (quiet, busy) = max(-trained.low, trained.high), _usual_levels(trained, sample.telling)
    unit = other_unit(column, sample, trained, months)
    low, high = _usual(trained)
    outside = sample.low < low or sample.high > high
    if not (unit or outside or sample.level > UNUSUAL_FACTOR * busy or sample.level < quiet / UNUSUAL_FACTOR):
        return None

    above = below = lone = float(PART_YEAR_FACTOR)
    if trained.full_year:
        swing = trained.busy / trained.quiet if trained.quiet else VARIABLE_FACTOR
        above, lone = min(max(2 * swing, STEADY_FACTOR), VARIABLE_FACTOR), LONE_FACTOR
        # What reaches zero can linger just above it, as a weather model's drizzle does.
        below = VARIABLE_FACTOR if trained.low > 0 else PART_YEAR_FACTOR
    too_large = sample.level > max(above * busy, size) or max(-sample.low, sample.high) > lone * size
    plain = size > 0 and (too_large or sample.level < quiet / below)
    reason = (
        f"runs from {sample.low:.6g} to {sample.high:.6g}, against {trained.low:.6g} to {trained.high:.6g} in training"
    )
    if unit:
        return ScaleVerdict(plain or unit.plain, f"{reason}, and {unit.reason}")
    if not outside:
        reason += f", and is typically {sample.level:.3g} in size, against {quiet:.3g} to {busy:.3g}"
    return ScaleVerdict(plain, reason)


def _usual_levels(trained: ColumnRange, telling: bool) -> tuple[float, float]:
    size = max(-trained.low, trained.high)
    if trained.monthly:
        # Zero is an arbitrary point on a temperature scale, so sizes near it mean nothing.
        return 0, size
    # A few steps can be as quiet or as busy as any single reading, which a whole lookback cannot.
    return (trained.quiet, trained.busy) if telling else (max(trained.low, 0), size)


def _usual(trained: ColumnRange) -> tuple[float, float]:
    margin = UNUSUAL_MARGIN * (trained.high - trained.low)
    return trained.low - margin, trained.high + margin
