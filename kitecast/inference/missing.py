"""Readings that are absent or cannot be trusted, and how much the forecast rests on them."""

import numpy as np

from kitecast.errors import InputError
from kitecast.inference.contract import MATERIAL_SHARE
from kitecast.inference.window import Window
from kitecast.series.faults import FaultLimits
from kitecast.text import in_series
from kitecast.types import Floats, Mask

MOST_LISTED = 8


def report_nulls(window: Window) -> None:
    for table in window.tables:
        missing = np.isnan(table.values)
        if not missing.any():
            continue
        for position in np.flatnonzero(missing.any(axis=(0, 2))).tolist():
            column = missing[:, position]
            window.warnings.append(
                f"{table.name}.{table.columns[position]} is missing {column.sum()} of {column.size} values"
                f"{in_series(window.ids(column.any(axis=1)))}. The model forecasts without them."
            )


def may_be_stuck(limits: FaultLimits, target: Floats) -> bool:
    """A quick look at one series, which is false only if `limits.stuck` would mark nothing."""
    return limits.stuck_run is not None and b"\1" * (limits.stuck_run - 1) in (target[1:] == target[:-1]).tobytes()


def may_spike(limits: FaultLimits, target: Floats) -> bool:
    """The same for `limits.spikes`."""
    return limits.spike is not None and b"\1" in (np.abs(target[1:] - target[:-1]) > limits.spike).tobytes()


def has_faults(limits: FaultLimits, target: Floats) -> bool:
    return (may_be_stuck(limits, target) or may_spike(limits, target)) and bool(limits.faults(target).any())


def blank_faults(window: Window, *, spikes: bool) -> None:
    """Treat the target's stuck runs and spikes as missing, as training did."""
    contract, faulty = window.contract, []
    for row, series in enumerate(window.series):
        target, limits = window.history.values[row, 0], contract.profiles[series].faults
        if has_faults(limits, target) and (marked := limits.faults(target) if spikes else limits.stuck(target)).any():
            target[marked] = np.nan
            faulty.append(row)
            if len(faulty) <= MOST_LISTED:
                window.warnings.append(
                    f"history.{contract.target}{in_series(window.ids([row]))} is stuck or spikes at "
                    f"{_periods(window, marked)}: treated as missing."
                )
    if rest := faulty[MOST_LISTED:]:
        window.warnings.append(f"history.{contract.target} is also stuck or spikes{in_series(window.ids(rest))}.")


def degraded_series(window: Window) -> Mask:
    """Those that lack over a tenth of any column, or whose latest target reading is a tenth of the horizon old."""
    contract, degraded = window.contract, np.full(len(window.series), window.lacks_weather)
    for table in window.tables:
        missing = np.isnan(table.values)
        if not missing.any():
            continue
        degraded |= (missing.mean(axis=2) > MATERIAL_SHARE).any(axis=1)
        if table is window.history:
            degraded |= missing[:, 0, -int(np.ceil(MATERIAL_SHARE * contract.horizon)) :].all(axis=1)
            _check_target(window, np.all(missing[:, 0], axis=1))
    return degraded


def _check_target(window: Window, out: Mask) -> None:
    if not out.any():
        return
    contract = window.contract
    fact = f"history.{contract.target} has no usable reading in its last {contract.lookback} steps"
    fact += in_series(window.ids(out))
    if contract.rules.needs_recent_target:
        raise InputError("no_target", f"{fact}: all are null, stuck or spikes. Send at least one true reading.")
    window.warnings.append(f"{fact}. The gauge is taken to be out, and the forecast rests on the other inputs.")


def _periods(window: Window, marked: Mask) -> str:
    stamps = window.stamps(window.history.skip, len(marked))
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
    periods = [stamps[start] + (f" to {stamps[stop - 1]}" if stop > start + 1 else "") for start, stop in edges]
    return ", ".join(periods[-MOST_LISTED:]) + (" and earlier" if len(periods) > MOST_LISTED else "")
