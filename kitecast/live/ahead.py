"""The future columns of a forecast from stored rows: what was known when it was issued, or a caller's what-if."""

import numpy as np

from kitecast.errors import InputError
from kitecast.inference.contract import Contract
from kitecast.inference.table import Table, is_by_position
from kitecast.inference.timeline import LATEST_S, step_times
from kitecast.inference.window import Window
from kitecast.live.tail import Tail, padded
from kitecast.types import Floats, Ints, Json


def known_ahead(contract: Contract, tail: Tail, series: Ints, span: range, moment: int, *, is_replay: bool) -> Floats:
    """[series, column, step]. A step that has ended takes its reading first, and any other the newest forecast."""
    stored = tail.values[:, 1 : 1 + len(contract.future_columns)]
    if tail.outlook is None:
        return padded(stored, span.start, len(span))
    newest = tail.outlook.known(series, tail.time(span.start), len(span), moment if is_replay else LATEST_S)
    if span.start >= stored.shape[2]:
        return newest
    rows, is_open = padded(stored, span.start, len(span)), np.arange(span.start, span.stop) >= tail.position(moment)
    return np.where(np.isnan(rows) | (is_open & ~np.isnan(newest)), newest, rows)


def override(window: Window, cells: Json) -> None:
    """Lay a request's `future` over the window's. It may hold any of its columns, series and steps."""
    contract, future = window.contract, window.future
    if future is None:
        raise InputError("unknown_column", "The model has no future columns. Leave `future` out.")
    sent = cells["columns"] if is_by_position(cells) and isinstance(cells["columns"], list) else cells
    named = [name for name in contract.future_columns if name in sent] or contract.future_columns
    table = Table("future", cells, named, {name: position for position, name in enumerate(contract.series)})
    times = step_times(contract.grid, window.end, future.values.shape[2], 1)
    if table.rows.keys() - set(window.series.tolist()):
        raise InputError("uneven_series", "future has a series that `series` leaves out. Add it there, or drop it.")
    for series, rows in table.rows.items():
        stamps = list(table.stamps(series))
        given = contract.grid.parse(stamps)
        steps = np.searchsorted(times, given).clip(max=len(times) - 1)
        if (wrong := (times[steps] != given) | (np.diff(steps, prepend=-1) <= 0)).any():
            first, last = contract.grid.format(times[[0, -1]])
            raise InputError(
                "off_grid",
                f"future has {stamps[wrong.argmax()]!r:.60}. Send steps of {contract.step} from {first} to {last}, "
                "each once and oldest first.",
            )
        own = future.values[window.series.tolist().index(series)]
        for name, values in zip(named, table.values(rows[None], contract.categories, window.warnings)[0], strict=True):
            own[contract.future_columns.index(name), steps] = values
