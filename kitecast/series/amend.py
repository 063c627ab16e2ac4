"""Reading and checking rows that are appended to a dataset, or that correct it."""

import numpy as np
import pandas as pd

from kitecast.errors import InputError
from kitecast.series.columns.meaning import Meanings
from kitecast.series.findings import Finding, spans_of
from kitecast.series.options import ReadOptions
from kitecast.series.plausibility import WINDOW
from kitecast.series.quality import inspect
from kitecast.series.read import Upload, read_cells, read_file
from kitecast.series.reader.cells import is_filled, matches, to_floats
from kitecast.series.reader.context import Context
from kitecast.series.reader.formats.json_table import json_cells
from kitecast.series.readings import SERIES, TIME, DatasetInfo, Readings, key_ranks
from kitecast.text import quoted

CONTEXT_STEPS = 2 * WINDOW


def read_file_rows(
    data: bytes,
    given: ReadOptions,
    inherited: ReadOptions,
    dataset: DatasetInfo,
    precedent: ReadOptions,
    meanings: Meanings | None = None,
) -> Upload:
    """Read a later file. `inherited` are the options of the first file, and `precedent` is how that file was read."""
    rows = read_file(data, Context(_options_for(given, inherited, dataset), dataset, precedent), meanings)
    columns, side = rows.read_as.time_columns or [], rows.read_as.stamps
    # A column named `timestamp` is likely an export, which has starts. Any other is likely the first file's, renamed.
    likely = "start" if columns == [TIME] else "end"
    is_open = precedent.stamps == "end" and columns != precedent.time_columns and not given.stamps
    if is_open and side not in (None, likely):
        raise InputError(
            "ambiguous_stamps",
            f"The dataset's first file had the ends of intervals in {quoted(precedent.time_columns or ())}, but this "
            f"one has its times in {quoted(columns)}. Give `stamps`: end, or start as in exported rows.",
        )
    return rows


def _options_for(given: ReadOptions, inherited: ReadOptions, dataset: DatasetInfo) -> ReadOptions:
    """Return the options for a later file. Its `timezone` only says how its stamps are written."""
    if given.step not in (None, dataset.step):
        raise InputError("bad_step", f"`step` is {given.step}, but the dataset's is {dataset.step}. Resample the rows.")
    zone = given.file_timezone or given.timezone
    if zone and not dataset.timezone and zone != inherited.timezone and not dataset.grid.step.is_dated:
        raise InputError("bad_timestamp", f"The dataset keeps wall-clock time, so {zone} cannot apply. Leave it out.")
    # The first file's decimal mark only settles doubtful numbers such as 1,234. It must not make 2.5 a missing value.
    options = given.over(inherited.model_copy(update={"units": None, "meanings": None, "decimal": None}))
    return options.model_copy(update={"file_timezone": zone}) if zone not in (None, dataset.timezone) else options


def read_json_rows(
    body: bytes, given: ReadOptions, dataset: DatasetInfo, precedent: ReadOptions, meanings: Meanings | None = None
) -> Upload:
    """Read rows that are sent as JSON columns. Their layout is fixed, so only the missing codes are inherited."""
    allowed = {"duplicates", "missing", "units", "meanings", "text_columns"}
    if unused := given.model_dump(exclude_none=True, exclude=allowed):
        raise InputError("invalid_request", f"{quoted(unused)} only applies to a file. Leave it out.")
    cells = json_cells(body)
    if TIME not in cells.columns:
        raise InputError("missing_column", f"The rows need a column {TIME!r}, but have {quoted(cells.columns)}.")
    if not (is_iso := matches(cells.text(TIME), r"^\d{4}-\d\d(-\d\d([T ]\d\d:\d\d.*)?)?$")).all():
        stamp = cells.quote(int(is_iso.argmin()), [TIME])
        raise InputError("bad_timestamp", f"timestamp {stamp} is not ISO 8601, such as 2025-07-06T14:00:00+02:00.")
    for name in set(dataset.number_columns) & set(cells.columns):
        is_word = np.isnan(to_floats(cells.columns[name])) & is_filled(cells.columns[name])
        if (wrong := is_word & ~matches(cells.text(name), "^(True|False)$")).any():
            cell = cells.quote(int(wrong.argmax()), [name])
            raise InputError("bad_value", f"Column {name!r} takes numbers, not {cell}. A missing value is null.")
    options = ReadOptions(time_columns=[TIME], stamps="start", decimal=".", layout="long", missing=precedent.missing)
    precedent = ReadOptions(series_column=precedent.series_column, missing=precedent.missing)
    return read_cells(cells, Context(given.over(options), dataset, precedent, is_exact=True), meanings)


def check_fits(rows: Readings, dataset: DatasetInfo, *, new_columns: bool) -> None:
    unknown = [name for name in rows.columns if name not in dataset.columns]
    if unknown and not new_columns:
        raise InputError(
            "unknown_column",
            f"The dataset has no column {quoted(unknown)}. It has {quoted(dataset.columns, 40)}. To add a column, say "
            "`new_columns=true`.",
        )
    known = set(rows.columns) - set(unknown)
    if changed := [name for name in known if (name in rows.text_columns) != (name in dataset.text_columns)]:
        raise InputError("bad_value", f"Column {changed[0]!r} holds text on one side and numbers on the other.")
    if dataset.series and SERIES not in rows.frame:
        raise InputError(
            "missing_series", f"The rows need a column {SERIES!r}, with ids like {quoted(dataset.series)}."
        )
    if SERIES in rows.frame and not dataset.series:
        raise InputError("unknown_series", "The rows have series ids, but the dataset is a single series.")
    dataset.including(rows.info, 0).check_size()


def check_units(stored: dict[str, str], written: dict[str, str]) -> None:
    if changed := [name for name, unit in written.items() if stored.get(name, unit).casefold() != unit.casefold()]:
        raise InputError(
            "unit_mismatch",
            f"Column {changed[0]!r} is stored in {stored[changed[0]]}, but these rows are in {written[changed[0]]}. "
            "Convert them or, if that is the same unit, give the stored spelling in `units`.",
        )


def surroundings(rows: Readings) -> tuple[np.datetime64, np.datetime64]:
    """Return the span of stored rows that `compare` and `faults_among` need."""
    return rows.grid.times(rows.times[0], 1, -CONTEXT_STEPS)[0], rows.times[-1]


def faults_among(rows: Readings, stored: Readings, meanings: Meanings) -> list[Finding]:
    """Return the faults in new rows. The stored rows that lead up to them are their context."""
    earlier = stored.frame.loc[stored.times < rows.times[0], [name for name in rows.frame if name in stored.frame]]
    together = Readings(rows.grid, pd.concat([earlier, rows.frame], ignore_index=True))
    return inspect(together, meanings, since=rows.times[0])


def compare(rows: Readings, stored: Readings, dataset: DatasetInfo) -> tuple[int, list[Finding]]:
    """Return how many of the rows are new, and findings about the `stored` values that the others change."""
    ranks = key_ranks(pd.concat([rows.frame[rows.keys], stored.frame[rows.keys]]))
    _, ours, theirs = np.intersect1d(ranks[: len(rows)], ranks[len(rows) :], assume_unique=True, return_indices=True)
    findings = []
    for name in (name for name in rows.columns if name in dataset.columns):
        new, old = (side.frame[name].iloc[at].reset_index(drop=True) for side, at in ((rows, ours), (stored, theirs)))
        is_changed = (old.notna() & (old != new)).to_numpy()
        for code, changed in (("cleared", is_changed & new.isna()), ("corrected", is_changed & new.notna())):
            if changed.any():
                times = rows.times[ours[changed]]
                series = rows.frame[SERIES].iloc[ours[changed]].tolist() if dataset.series else None
                spans = spans_of(rows.grid, times, times, series)
                detail = f"Stored values of column {name!r} were {code}, first at {spans[0]}."
                findings.append(Finding(code=code, detail=detail, column=name, count=len(times), spans=spans))
    if added := sorted(set(rows.info.series) - set(dataset.series)):
        findings.append(Finding(code="new_series", detail=f"New series: {quoted(added)}.", count=len(added)))
    last = dataset.span[1]
    if (skipped := int(rows.grid.steps_between(last, rows.times[0])) - 1) > 0:
        spans = spans_of(rows.grid, rows.grid.times(last, 1, 1), rows.grid.times(last, 1, skipped))
        detail = f"The rows leave a gap after the stored ones: {spans[0]}."
        findings.append(Finding(code="gap", detail=detail, count=skipped, spans=spans))
    return len(rows) - len(ours), findings
