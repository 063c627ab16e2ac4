"""Numbers that stand for a missing value."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from kitecast.series.findings import runs
from kitecast.series.reader.cells import to_floats
from kitecast.types import Floats, Mask

USUAL = (
    *(-999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -999999),
    *(-6999, -7777, -7999, -8888, -32767, -32768),
)
OCCASIONAL = (-99, -99.9, -99.99, 99.99, 999.9, 9999, 9999.9, 99999, 999999, 32766, 32767)
"""These are also ordinary readings, so they count only when far beyond all the others."""
NINES = (99, 99.9, 99.99, 999, 999.9, 9999, 9999.9, 99999)
"""Weather services fill a field with these. One alone may be a record flood, so the whole file is judged."""
FEWEST_TO_JUDGE = 10
FEWEST_COLUMNS_OF_NINES = 3
LARGEST_READING = 1e30
"""Beyond this are the fill values of NetCDF and of loggers, and numbers that a model's floats cannot hold."""


def find_sentinels(columns: Mapping[str, Floats], named: list[str] | None) -> dict[str, Mask]:
    """For each column of numbers in a file. Those that are `named` take the place of the usual ones."""
    if named is not None:
        codes = to_floats(pa.array(named, pa.string()))
        return {name: (abs(values) > LARGEST_READING) | np.isin(values, codes) for name, values in columns.items()}
    found = {name: _codes(values) for name, values in columns.items()}
    nines = {name: cells for name, values in columns.items() if (cells := _outlying_nines(values)).any()}
    return found | {name: found[name] | nines[name] for name in nines} if _fills_with_nines(columns, nines) else found


def _codes(values: Floats) -> Mask:
    found = abs(values) > LARGEST_READING
    suspects = np.isin(values, USUAL + OCCASIONAL)
    if not suspects.any():
        return found
    others = values[~(suspects | found | np.isnan(values))]
    for code in np.unique(values[suspects]):
        cells = values == code
        if code in USUAL:
            # An interconnector's flow really passes through -999, but then it also takes the values next to it.
            is_code = (abs(others - code) < 0.05 * abs(code)).sum() < cells.sum() and (
                cells.sum() > 2 or (others / code < 0.8).all()
            )
        else:
            is_code = len(others) >= FEWEST_TO_JUDGE and (others / code < 0.5).all()
        found |= cells & is_code
    return np.asarray(found)


def _outlying_nines(values: Floats) -> Mask:
    """A column has one such code, and it is over twice as large as any reading."""
    highest = np.fmax.reduce(values, initial=0)
    cells = (values == highest) & (highest in NINES)
    return np.asarray(cells & (cells.any() and not (values[~cells] >= highest / 2).any()))


def _fills_with_nines(columns: Mapping[str, Floats], nines: Mapping[str, Mask]) -> bool:
    """They keep coming back in a column of varied readings, or they stand in many columns, in several widths."""
    for name, cells in nines.items():
        comes_back = len(runs(np.flatnonzero(cells))[0]) > 1
        if comes_back and len(np.unique(columns[name][~cells])) >= FEWEST_TO_JUDGE:
            return True
    widths = {float(columns[name][cells][0]) for name, cells in nines.items()}
    return len(nines) >= max(FEWEST_COLUMNS_OF_NINES, len(columns) / 4) and len(widths) > 1
