"""Detection of the decimal mark, which decides whether 1,234 is just over one or over a thousand."""

import re
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from kitecast.errors import InputError
from kitecast.series.reader.cells import matches
from kitecast.series.reader.context import Context
from kitecast.text import quoted
from kitecast.types import Mask

DecimalMark = Literal[".", ","]
EITHER_MARK = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


def decimal_marks(texts: dict[str, pa.Array], context: Context) -> dict[str, DecimalMark]:
    """Return each column's decimal mark.

    A column's own cells decide. If they are all ambiguous, like 1,234, the rest of the file decides.
    """
    with_commas = {name for name, text in texts.items() if pc.any(pc.match_substring(text, ",")).as_py()}
    if given := context.options.decimal:
        # A workbook's real numbers arrive with a point, whichever mark the spreadsheet shows.
        typed = texts.keys() - with_commas if "sheet" in context.decided else ()
        return {
            name: "." if name in typed and _shows_decimal(text, ".").any() else given for name, text in texts.items()
        }
    is_semicolon_file = context.decided.get("separator") in (";", "tab")
    if not with_commas and not is_semicolon_file and context.precedent.decimal != ",":
        context.decide(decimal=".")
        return {}
    marks = {name: mark for name, text in texts.items() if (mark := _own_mark(name, text))}
    shown = set(marks.values())
    usual = min(shown) if len(shown) == 1 else None
    for name, text in texts.items():
        if name not in marks and (unclear := matches(text, EITHER_MARK)).any():
            marks[name] = _likely_mark(name, text, text.filter(unclear)[0].as_py(), usual, context)
    if len(decided := set(marks.values())) == 1:
        context.decide(decimal=decided.pop())
    return marks


def with_point(column: pa.Array, mark: DecimalMark | None) -> pa.Array:
    """Rewrite numbers with a decimal point and no thousands separator. A number with the other mark becomes null."""
    if mark is None:
        return column
    other: DecimalMark = "," if mark == "." else "."
    if pc.any(pc.match_substring(column, other)).as_py():
        column = pc.replace_substring(pc.if_else(_shows_decimal(column, other), None, column), other, "")
    return pc.replace_substring(column, ",", ".") if mark == "," else column


def _shows_decimal(text: pa.Array, mark: DecimalMark) -> Mask:
    """Return which cells make sense only if `mark` is the decimal mark."""
    point, group = re.escape(mark), re.escape("," if mark == "." else ".")
    grouped = rf"[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}"
    pattern = rf"^[-+]?((\d*|{grouped}){point}\d+([eE][-+]?\d+)?|[1-9]\d{{0,2}}({group}\d{{2,3}})+{group}\d{{3}})$"
    return matches(text, pattern) & ~matches(text, EITHER_MARK)


def _own_mark(name: str, text: pa.Array) -> DecimalMark | None:
    if matches(text, r"^[-+]?0\d+,").any():
        return None  # Leading zeros suggest several fields that are packed into one cell.
    points, commas = _shows_decimal(text, "."), _shows_decimal(text, ",")
    if points.any() and commas.any():
        examples = quoted(text.filter(shown)[0].as_py() for shown in (points, commas))
        raise InputError(
            "ambiguous_numbers",
            f"Column {name!r} has both decimal points and decimal commas: {examples}. Correct it, or give `decimal` "
            "to read the other kind as missing.",
        )
    return "." if points.any() else "," if commas.any() else None


def _likely_mark(name: str, text: pa.Array, example: str, usual: DecimalMark | None, context: Context) -> DecimalMark:
    written: DecimalMark = "." if "." in example else ","
    separator = context.decided.get("separator")
    if written == "." and (separator is None or "sheet" in context.decided):
        return "."
    first = context.precedent
    is_like_first = first.separator == separator and bool(first.sheet) == ("sheet" in context.decided)
    if written == "." and separator == ",":
        # Here decimal commas need quotes and are rare, so only a first file with the same time columns settles it.
        if usual != "." and is_like_first and first.decimal and first.time_columns == context.decided["time_columns"]:
            return first.decimal
        if usual != ",":
            return "."
        raise _ambiguous(example, name)
    if known := usual or (is_like_first and first.decimal):
        return known
    # If the column also has 987, then 1,234 is over a thousand. But 100 does not show that 99,125 is.
    spans_a_thousand = matches(text, r"^[-+]?[1-9]\d\d$").any() and matches(text, r"^[-+]?\d[.,]\d{3}$").any()
    if spans_a_thousand and not matches(text, r"^[-+]?\d{4,}$").any():
        return "," if written == "." else "."
    if (written == "." and separator != ";") or context.read_as.date_order == "mdy":
        return "."
    raise _ambiguous(example, name)


def _ambiguous(example: str, name: str) -> InputError:
    return InputError(
        "ambiguous_numbers",
        f"{example!r} in column {name!r} may be {example.replace(',', '.')} or {re.sub('[.,]', '', example)}, and no "
        "other number settles it. Give `decimal`: '.' or ','.",
    )
