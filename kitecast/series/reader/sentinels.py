"""Numbers that stand for a missing value."""

import numpy as np
import pyarrow as pa

from kitecast.series.reader.cells import to_floats
from kitecast.types import Floats, Mask

USUAL = (
    *(-999, -999.9, -999.99, -9999, -9999.9, -9999.99, -99999, -999999),
    *(-6999, -7777, -7999, -8888, -32767, -32768),
)
OCCASIONAL = (-99, -99.9, -99.99, 99.99, 999.9, 9999, 9999.9, 99999, 999999, 32766, 32767)
"""These are also ordinary readings, so they count only when far beyond all the others."""
FEWEST_TO_JUDGE = 10
LARGEST_READING = 1e30
"""Beyond this are the fill values of NetCDF and of loggers, and numbers that a model's floats cannot hold."""


def find_sentinels(values: Floats, named: list[str] | None) -> Mask:
    found = abs(values) > LARGEST_READING
    if named is not None:
        return np.asarray(found | np.isin(values, to_floats(pa.array(named, pa.string()))))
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
