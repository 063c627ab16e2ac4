"""Hyperparameter ranges. One declaration serves for validation, for the API's schema and for the search."""

import math
from typing import Self

from pydantic import Field, model_validator

from kitecast.types import Record

Value = bool | int | float | str
Params = dict[str, Value]


class Range(Record):
    """A range of numbers from `low` to `high`. A search starts at `default`."""

    low: float
    high: float
    default: float | None = None
    log: bool = False
    integer: bool = False

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if not self.low <= (self.low if self.default is None else self.default) <= self.high:
            raise ValueError("needs low <= default <= high")
        if self.log and self.low <= 0:
            raise ValueError("a log range needs low > 0")
        return self

    def decode(self, unit: float) -> Value:
        """Return the value at a point of the unit interval, whose middle gives `default`."""
        warp, unwarp = (math.log, math.exp) if self.log else (float, float)
        # Half a unit of slack gives the two end values of an integer range their fair share.
        slack = 0.49 if self.integer else 0
        low, high = warp(self.low - slack), warp(self.high + slack)
        middle = (low + high) / 2 if self.default is None else warp(self.default)
        value = unwarp(middle + (2 * unit - 1) * (high - middle if unit > 0.5 else middle - low))
        # Three digits are finer than any search can tell apart.
        value = min(max(value if self.integer else float(f"{value:.3g}"), self.low), self.high)
        return round(value) if self.integer else value

    def place(self, value: Value) -> float:
        """Return the value's position in the range, from 0 at `low` to 1 at `high`."""
        warp = math.log if self.log else float
        return (warp(float(value)) - warp(self.low)) / (warp(self.high) - warp(self.low) or 1)


class Choice(Record):
    """A choice among equally likely values. A search starts at the first."""

    choices: tuple[Value, ...] = Field(min_length=1, max_length=100)

    def decode(self, unit: float) -> Value:
        """Return the choice at a point of the unit interval, whose middle gives the first choice."""
        count = len(self.choices)
        return self.choices[(min(int(unit * count), count - 1) - count // 2) % count]

    def place(self, value: Value) -> float:
        """Return the value's index, so that no two choices count as near each other."""
        return self.choices.index(value)


Ranges = dict[str, Range | Choice]
