"""Selection of the rows of a table that hold data, in the order in which they were measured."""

from dataclasses import replace

import numpy as np

from kitecast.errors import InputError
from kitecast.series.reader.cells import Cells, is_filled, matches
from kitecast.series.reader.context import Context
from kitecast.series.reader.times.stamps import Stamps
from kitecast.series.reader.times.steps import stray_time
from kitecast.series.vocabulary import SUMMARY_WORDS
from kitecast.text import quoted
from kitecast.types import Mask, Times

LONGEST_FOOTER = 50


def dated_rows(cells: Cells, stamps: Stamps, time_columns: list[str], context: Context) -> tuple[Cells, Stamps]:
    """Drop blank rows, remarks and footers, and return the other rows in the order in which they were measured."""
    wall = stamps.wall
    is_dated = ~np.isnat(wall)
    if not is_dated.all():
        _account_for_undated(cells, is_dated, time_columns, context)
    rows = np.flatnonzero(is_dated)
    if (stray := stray_time(wall[rows], context)) is not None:
        raise InputError(
            "stray_date",
            f"{cells.quote(rows[stray], time_columns)} is years away from the other times. Correct or remove it.",
        )
    if _is_newest_first(wall[rows]):
        return cells.take(rows[::-1]), replace(stamps.take(rows[::-1]), were_newest_first=True)
    return (cells, stamps) if is_dated.all() else (cells.take(rows), stamps.take(rows))


def _is_newest_first(wall: Times) -> bool:
    """Return whether the rows run backward in time. A single step back of under an hour may be a clock change."""
    moves = np.diff(wall).astype(np.int64)
    falls, rises = (moves < 0).sum(), (moves > 0).sum()
    return bool(falls > 2 * rises + 1 or (not rises and moves.sum() <= -3600))


def _account_for_undated(cells: Cells, is_dated: Mask, time_columns: list[str], context: Context) -> None:
    """Report the undated rows that are not data, and refuse an undated row that is data."""
    rows = np.flatnonzero(~is_dated)
    undated = cells.take(rows)
    is_blank, has_figure = np.ones(len(rows), bool), np.zeros(len(rows), bool)
    for name in cells.columns:
        is_blank &= ~is_filled(undated.columns[name])
        has_figure |= matches(undated.text(name), r"^[-+]?[\d.,]*\d$") & (name not in time_columns)
    label = undated.text(time_columns[0])
    is_remark = matches(undated.text(next(iter(cells.columns))), SUMMARY_WORDS) | matches(label, SUMMARY_WORDS)
    is_after = undated.lines > cells.lines[is_dated].max(initial=0)
    is_footer = (
        is_after & ~matches(label, r"^\d") & (len(np.unique(undated.lines[is_after & ~is_blank])) <= LONGEST_FOOTER)
    )
    has_remarks = "separator" in context.decided  # Parquet and JSON hold nothing but data.
    is_data = has_figure & ~is_remark & ~is_footer if has_remarks else ~is_blank
    if is_data.any() or not is_dated.any():
        raise InputError(
            "bad_timestamp",
            f"{undated.quote(int(is_data.argmax()), time_columns)} is not a time. Correct it, or give `time_columns`, "
            "`date_order` or `time_format`.",
        )
    if skipped := np.unique(undated.lines[~is_blank]).tolist():
        detail = f"Rows without a time were skipped as units, remarks or totals: {quoted(skipped)}."
        context.report("rows_skipped", detail, count=len(skipped))
