"""The checks on a window's values: nulls, missing codes, bounds, meter faults and wrong units."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from kitecast.errors import InputError
from kitecast.inference.contract import MATERIAL_SHARE, ColumnRange, Contract
from kitecast.inference.profiles import level_of
from kitecast.inference.scale import Sample, ScaleVerdict, judge, safe_bounds, usual_range
from kitecast.inference.window import RequestWindow, TableValues
from kitecast.series.columns.meaning import ColumnMeaning
from kitecast.series.columns.missing_codes import COMMONEST, has_code
from kitecast.text import in_series, quoted
from kitecast.types import Mask

MOST_LISTED = 8
HIGHEST_COMMON_CODE = max(COMMONEST)


@dataclass(frozen=True, slots=True)
class ColumnLimits:
    """What one series' column is checked against in some months.

    No check objects to values that lie from `low` to `high`, unless they include one of `codes`.
    """

    at: int
    """The column's position in its table."""
    low: float
    high: float
    codes: tuple[float, ...]
    meaning: ColumnMeaning
    trained: ColumnRange | None
    months: tuple[int, ...]


Limits = Callable[[int, bool, tuple[int, ...]], list[ColumnLimits]]
"""Gives the limits of each column from the series, whether the table is the history, and the months it covers."""


@dataclass(slots=True)
class Suspect:
    """One series' column that must be examined. `row` and `at` are its positions in its table."""

    row: int
    at: int
    low: float
    high: float
    """Its extremes. A null makes both NaN, until `measure` is called."""
    limits: ColumnLimits

    def measure(self, table: TableValues) -> None:
        values = table.values[self.row, self.at]
        self.low, self.high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))


def cached_limits(contract: Contract) -> Limits:
    @lru_cache(maxsize=4096)
    def limits(series: int, is_history: bool, months: tuple[int, ...]) -> list[ColumnLimits]:
        found = []
        for at, column in enumerate(contract.input_columns if is_history else contract.future_columns):
            meaning, low, high = contract.meaning(column), HIGHEST_COMMON_CODE + 1.0, math.inf
            if trained := contract.profiles[series].ranges.get(column):
                low, high = safe_bounds(meaning, trained, months, is_history=is_history)
            low, high = max(low, meaning.declared_bounds[0]), min(high, meaning.declared_bounds[1])
            codes = tuple(code for code in np.array(meaning.missing_codes, np.float32).tolist() if low <= code <= high)
            found.append(ColumnLimits(at, low, high, codes, meaning, trained, months))
        return found

    return limits


def check_window(window: RequestWindow, accepted: Sequence[str], limits: Limits) -> Mask:
    """Blank the values that cannot be used, add to the window's warnings, and return which series are degraded.

    Raise InputError for a column in another unit, unless it is one of `accepted`. Only the columns whose extremes
    leave their cached limits are examined.
    """
    contract = window.contract
    if accepted and (unknown := [column for column in accepted if column not in contract.input_columns]):
        raise InputError(
            "unknown_column", f"accept_scale has {quoted(unknown)}. The columns are {quoted(contract.input_columns)}."
        )
    # Each step warns of whatever it finds missing or blanks, so no new warning means that the values are whole.
    warned, tables = len(window.warnings), []
    for table in window.tables:
        if suspects := _suspects(window, table, limits):
            # A null makes a column's lowest value NaN, so this finds both nulls and the commonest codes.
            incomplete = [one for one in suspects if not one.low > HIGHEST_COMMON_CODE]
            tables.append((table, suspects, incomplete))
            if incomplete:
                _report_nulls(window, table, incomplete)
            if contract.restricted_columns:
                _blank_invalid(window, table, suspects, accepted)
    _blank_faults(window, spikes=contract.target not in accepted)
    for table, suspects, incomplete in tables:
        if incomplete:
            _blank_common_codes(window, table, incomplete)
        if len(window.warnings) > warned:
            for suspect in suspects:
                suspect.measure(table)
        _check_scale(window, table, suspects, accepted)
    if len(window.warnings) > warned:
        return _degraded_series(window)
    return np.array([window.lacks_weather] * len(window.series))


def _suspects(window: RequestWindow, table: TableValues, limits: Limits) -> list[Suspect]:
    is_history, months, found = table is window.history, window.months(table), []
    lows, highs = np.minimum.reduce(table.values, 2).tolist(), np.maximum.reduce(table.values, 2).tolist()
    for row, series in enumerate(window.series.tolist()):
        for own in limits(series, is_history, months):
            low, high = lows[row][own.at], highs[row][own.at]
            if not (own.low <= low and high <= own.high) or (own.codes and any(low <= c <= high for c in own.codes)):
                found.append(Suspect(row, own.at, low, high, own))
    return found


def _report_nulls(window: RequestWindow, table: TableValues, suspects: list[Suspect]) -> None:
    for at in sorted({one.at for one in suspects if math.isnan(one.low)}):
        missing = np.isnan(table.values[:, at])
        window.warnings.append(
            f"{table.name}.{table.columns[at]} is missing {missing.sum()} of {missing.size} values"
            f"{in_series(window.ids(missing.any(axis=1)))}. The model forecasts without them."
        )


def _blank_invalid(window: RequestWindow, table: TableValues, suspects: list[Suspect], accepted: Sequence[str]) -> None:
    """Blank each column's own missing codes and its values outside the declared bounds, as training did."""
    restricted = window.contract.restricted_columns
    for at in sorted({one.at for one in suspects if table.columns[one.at] in restricted}):
        column, values = table.columns[at], table.values[:, at]
        meaning = window.contract.meaning(column)
        _blank(window, table, at, meaning.is_code(values), "a code for no reading")
        outside = meaning.is_out_of_bounds(values)
        if column in accepted or not outside.any():
            continue
        # A column that is mostly out of bounds may be in another unit. Blanking it would hide that from the caller.
        mostly = (outside & ~has_code(values, COMMONEST)).sum(axis=1) > (~np.isnan(values)).sum(axis=1) / 2
        doubted = [one for one in suspects if one.at == at and mostly[one.row]]
        for suspect in doubted:
            suspect.measure(table)
        _check_scale(window, table, doubted, accepted, warn=False)
        low, high = meaning.declared_bounds
        _blank(window, table, at, outside, f"outside its declared bounds of {low:g} to {high:g}")


def _blank_common_codes(window: RequestWindow, table: TableValues, suspects: list[Suspect]) -> None:
    """Blank -999 and its like where they lie below the range of training, unless a declared bound allows them."""
    contract = window.contract
    for at in sorted({one.at for one in suspects}):
        column, values = table.columns[at], table.values[:, at]
        if contract.meaning(column).declared_bounds[0] == -math.inf:
            ranges = [contract.profiles[series].ranges.get(column) for series in window.series]
            floors = np.array([usual_range(trained)[0] if trained else 0 for trained in ranges])
            _blank(window, table, at, has_code(values, COMMONEST) & (values < floors[:, None]), "a code for no reading")


def _blank(window: RequestWindow, table: TableValues, at: int, marked: Mask, reason: str) -> None:
    if marked.any():
        values = table.values[:, at]
        window.warnings.append(
            f"{table.name}.{table.columns[at]} has {values[marked][0]:g}{in_series(window.ids(marked.any(axis=1)))}, "
            f"{reason}: treated as missing."
        )
        values[marked] = np.nan


def _blank_faults(window: RequestWindow, *, spikes: bool) -> None:
    """Treat the target's stuck runs and spikes as missing, as training did."""
    contract, faulty = window.contract, []
    for row, series in enumerate(window.series.tolist()):
        target, limits = window.history.values[row, 0], contract.profiles[series].faults
        marked = limits.faults(target) if spikes else limits.stuck(target)
        if b"\1" in marked.tobytes():  # This is several times as fast as `any`.
            target[marked] = np.nan
            faulty.append(row)
            if len(faulty) <= MOST_LISTED:
                window.warnings.append(
                    f"history.{contract.target}{in_series(window.ids([row]))} is stuck or spikes at "
                    f"{_periods(window, marked)}: treated as missing."
                )
    if rest := faulty[MOST_LISTED:]:
        window.warnings.append(f"history.{contract.target} is also stuck or spikes{in_series(window.ids(rest))}.")


def _periods(window: RequestWindow, marked: Mask) -> str:
    stamps = window.stamps(window.history.skip, len(marked))
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
    periods = [stamps[start] + (f" to {stamps[stop - 1]}" if stop > start + 1 else "") for start, stop in edges]
    return ", ".join(periods[-MOST_LISTED:]) + (" and earlier" if len(periods) > MOST_LISTED else "")


def _check_scale(
    window: RequestWindow, table: TableValues, suspects: list[Suspect], accepted: Sequence[str], *, warn: bool = True
) -> None:
    """Refuse a column that is clearly in another unit, and warn of one that is only unusual."""
    by_column: dict[str, dict[int, ScaleVerdict]] = {}
    for one in suspects:
        if (trained := one.limits.trained) is not None:
            steps = window.contract.fitted_lookback
            values = table.values[one.row, one.at]
            level, is_reliable = level_of(values[-steps:] if table is window.history else values, steps)
            sample = Sample(one.low, one.high, level, is_reliable and table is window.history)
            if verdict := judge(one.limits.meaning, sample, trained, one.limits.months):
                by_column.setdefault(table.columns[one.at], {})[one.row] = verdict
    for column, verdicts in by_column.items():
        refused = [row for row, verdict in verdicts.items() if verdict.is_other_unit and column not in accepted]
        first, *others = refused or verdicts
        fact = f"{table.name}.{column}{in_series(window.ids([first]))} {verdicts[first].reason}."
        if others:
            fact += f" It is also out of line{in_series(window.ids(others))}."
        if refused:
            raise InputError(
                "wrong_scale",
                f'{fact} Send it in the unit of training, or add "accept_scale": ["{column}"] if this is meant.',
            )
        if warn:
            window.warnings.append(f"{fact} The forecast is less sure than usual.")


def _degraded_series(window: RequestWindow) -> Mask:
    """Mark the series that lack over a tenth of a column, or whose last target reading is a tenth of a horizon old."""
    contract, degraded = window.contract, np.full(len(window.series), window.lacks_weather)
    for table in window.tables:
        missing = np.isnan(table.values)
        if not missing.any():
            continue
        if table is window.history:
            _check_target(window, np.all(missing[:, 0], axis=1))
            missing = missing[..., : max(missing.shape[2] - window.late_steps, 1)][..., -contract.fitted_lookback :]
            degraded |= missing[:, 0, -int(np.ceil(MATERIAL_SHARE * contract.horizon)) :].all(axis=1)
        degraded |= (missing.mean(axis=2) > MATERIAL_SHARE).any(axis=1)
    return degraded


def _check_target(window: RequestWindow, is_unread: Mask) -> None:
    if not is_unread.any():
        return
    contract = window.contract
    fact = f"history.{contract.target} has no usable reading in its last {window.history.values.shape[2]} steps"
    fact += in_series(window.ids(is_unread))
    if contract.rules.needs_recent_target:
        causes = "null, out of bounds, stuck" if contract.target in contract.restricted_columns else "null, stuck"
        raise InputError("no_target", f"{fact}: all are {causes} or spikes. Send at least one true reading.")
    window.warnings.append(f"{fact}. The gauge is taken to be out, and the forecast rests on the other inputs.")
