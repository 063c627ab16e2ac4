"""Cells as numbers or as categories."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kitecast.series.reader.cells import Cells, distinct, is_filled, matches, to_floats
from kitecast.series.reader.context import Context
from kitecast.series.reader.decimals import decimal_marks, with_point
from kitecast.series.reader.sentinels import find_sentinels
from kitecast.series.vocabulary import is_unit
from kitecast.text import quoted
from kitecast.types import Floats

MISSING_WORDS = r"(?i)^(na|n/a|n/e|nan|null|#n/a|-+|\x{2014}|\?)$"
DRESSINGS = (
    (r"^[\x{2212}\x{2013}]", "-"),
    (r"^\((\d[\d.,]*)\)$|^(\d[\d.,]*)-$", r"-\1\2"),
    (r"(\d)[ '\x{a0}\x{202f}\x{2019}](\d{3})\b", r"\1\2"),
    (r"(\d)[ '\x{a0}\x{202f}\x{2019}](\d{3})\b", r"\1\2"),
    (r"^(?:'|=\x22|[$€£¥] ?)([-+]?\d)", r"\1"),
    (r"(?i)^true$", "1"),
    (r"(?i)^false$", "0"),
)
"""Ways to write a number that leave its value in no doubt. Groups of digits overlap, so that rule runs twice."""
SUFFIXED = re.compile(r"[-+]?[\d.,]*\d(\s*\D.*)")
FULL_WIDTH_DIGIT = r"[\x{ff10}-\x{ff19}]"


def read_values(cells: Cells, context: Context) -> tuple[pd.DataFrame, dict[str, str]]:
    """Float and text columns, and the units that are written in their cells."""
    columns: dict[str, pa.Array] = {}
    units: dict[str, str] = {}
    for name, column in cells.columns.items():
        columns[name], unit = _undressed(_without(column, context.options.missing), cells.sample(name))
        units |= {name: unit} if unit else {}
    texts = {name: column for name, column in columns.items() if column.type == pa.string()}
    marks = decimal_marks({name: text for name, text in texts.items() if not _must_be_text(name, context)}, context)
    numbers = {name: to_floats(with_point(column, marks.get(name))) for name, column in columns.items()}
    numbers = {name: found for name, found in numbers.items() if not _is_text(name, columns[name], found, context)}
    for name, is_code in find_sentinels(numbers, context.options.missing).items():
        numbers[name][is_code] = np.nan
        _report_codes(name, cells.columns[name], numbers[name], context)
    values = {name: numbers[name] if name in numbers else _labels(cells.text(name), context) for name in columns}
    return pd.DataFrame(values, index=pd.RangeIndex(len(cells))), units


def _without(column: pa.Array, missing: list[str] | None) -> pa.Array:
    if not missing or column.type != pa.string():
        return column
    return pc.if_else(pc.is_in(column, pa.array(missing)), None, column)


def _undressed(column: pa.Array, sample: list[str]) -> tuple[pa.Array, str | None]:
    """Also takes off a unit that every number has after it, and gives that."""
    if column.type != pa.string() or not (is_dressed := matches(column, r"[^-+.,\d]|\d-$")).any():
        return column, None
    suffixes = {found[1] for cell in sample if len(cell) < 40 and (found := SUFFIXED.fullmatch(cell))}
    is_bare = matches(pa.array(sample, pa.string()), r"^[-+.,\d]+$").any()
    unit = suffixes.pop() if len(suffixes) == 1 and not is_bare and is_unit(min(suffixes).strip()) else None
    text, rows = distinct(column.filter(is_dressed))
    text = pc.replace_substring(text, unit, "") if unit else text
    text = pc.if_else(matches(text, FULL_WIDTH_DIGIT), pc.utf8_normalize(text, "NFKC"), text)
    for pattern, replacement in DRESSINGS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return pc.replace_with_mask(column, is_dressed, text.take(rows)), unit and unit.strip()


def _must_be_text(name: str, context: Context) -> bool:
    stored_as_text = context.dataset is not None and context.stored_name(name) in context.dataset.text_columns
    return stored_as_text or name in (context.options.text_columns or ())


def _is_text(name: str, column: pa.Array, numbers: Floats, context: Context) -> bool:
    if _must_be_text(name, context):
        return True
    if context.is_stored(name) or name in (context.options.number_columns or ()) or column.type != pa.string():
        return False
    words = column.filter(np.isnan(numbers) & is_filled(column))
    words = words.filter(~matches(words, MISSING_WORDS))
    figures = numbers[~np.isnan(numbers)]
    # A frozen river can report "Ice" for most of a winter, but it takes few different words to say so.
    return len(words) > len(figures) and pc.count_distinct(words).as_py() >= len(np.unique(figures))


def _labels(text: pa.Array, context: Context) -> "pd.Series[str]":
    text = _without(text, context.options.missing)
    return pd.Series(pc.if_else(matches(text, MISSING_WORDS), None, text).to_pandas())


def _report_codes(name: str, written: pa.Array, numbers: Floats, context: Context) -> None:
    codes = written.filter(np.isnan(numbers) & is_filled(written))
    if len(codes):
        tally = pd.Series(codes.cast(pa.string()).to_pandas()).value_counts()
        detail = f"{quoted(tally.index, 5)} in column {context.stored_name(name)!r} became missing values."
        context.report("missing_codes", detail, column=context.stored_name(name), count=len(codes))
