"""A column's meaning, and the declaration by which a user sets any part of it."""

from collections.abc import Mapping
from math import inf
from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import Field, StringConstraints

from kitecast.series.columns.missing_codes import has_code
from kitecast.series.columns.quantities import QUANTITIES, Aggregation, QuantityName
from kitecast.series.limits import LONGEST_NAME
from kitecast.types import Floats, Mask, Record

Part = Literal["quantity", "unit", "min", "max", "missing_codes", "aggregation"]
PARTS: tuple[Part, ...] = get_args(Part)
MOST_CODES = 100
Number = Annotated[float, Field(strict=True, ge=-1e30, le=1e30)]


class Declaration(Record):
    """What a user says about a column. Whatever is left out, or null, is guessed."""

    quantity: QuantityName | None = None
    unit: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_NAME)] | None = None
    """A label for the values. Nothing is converted."""
    min: Number | None = None
    """Models treat a value below this as missing."""
    max: Number | None = None
    """Models treat a value above this as missing."""
    missing_codes: Annotated[tuple[Number, ...], Field(max_length=MOST_CODES)] | None = None
    """The numbers that stand for a missing value, in place of the usual ones."""
    aggregation: Aggregation | None = None
    """How the column is resampled to a longer step."""

    def over(self, earlier: "Declaration") -> "Declaration":
        """Return `earlier` with the parts that this declaration gives. An explicit null withdraws a part."""
        return earlier.model_copy(update={part: getattr(self, part) for part in self.model_fields_set})


class ColumnMeaning(Record):
    quantity: QuantityName = "other"
    unit: str | None = None
    min: float | None = None
    max: float | None = None
    missing_codes: tuple[float, ...] = ()
    aggregation: Aggregation = "mean"
    guessed: tuple[Part, ...] = PARTS
    """The parts that are guesses. The others were declared, or were written in the file."""

    @property
    def declared(self) -> Declaration:
        return Declaration.model_construct(**{part: getattr(self, part) for part in PARTS if part not in self.guessed})

    @property
    def declared_unit(self) -> str | None:
        return None if "unit" in self.guessed else self.unit

    @property
    def declared_bounds(self) -> tuple[float, float]:
        """The range that models accept. A guessed bound is not part of it, because a guess must not remove data."""
        return (
            -inf if self.min is None or "min" in self.guessed else self.min,
            inf if self.max is None or "max" in self.guessed else self.max,
        )

    @property
    def has_peaks(self) -> bool:
        return QUANTITIES[self.quantity].has_peaks

    def is_code(self, values: Floats) -> Mask:
        return has_code(values, self.missing_codes)

    def is_out_of_bounds(self, values: Floats) -> Mask:
        """Mark the values that lie outside the declared bounds."""
        low, high = self.declared_bounds
        return (values < low) | (values > high)

    def usable(self, values: Floats) -> Floats:
        """Return a copy of the values with NaN for missing codes and for values outside the declared bounds."""
        return np.where(self.is_code(values) | self.is_out_of_bounds(values), np.nan, values)

    def summed(self) -> "ColumnMeaning":
        """Return the meaning of this column's totals. A bound or a code for one reading may not hold for a total."""
        kept = {
            "min": None if self.min is not None and self.min < 0 else self.min,
            "max": None if self.max is not None and self.max > 0 else self.max,
            "missing_codes": tuple(code for code in self.missing_codes if code < 0 and (self.min or 0) >= 0),
        }
        emptied = [part for part, value in kept.items() if value in (None, ()) and value != getattr(self, part)]
        return self.model_copy(update=kept | {"guessed": tuple(p for p in PARTS if p in (*self.guessed, *emptied))})


Meanings = dict[str, ColumnMeaning]


def declared_units(meanings: Mapping[str, ColumnMeaning]) -> dict[str, str]:
    return {name: unit for name, meaning in meanings.items() if (unit := meaning.declared_unit)}
