"""From a point of the unit cube to the hyperparameters of one valid trial."""

from collections.abc import Mapping, Sequence

from kitecast.errors import InputError
from kitecast.search.ranges import Choice, Params, Range, Ranges, Value
from kitecast.text import quoted
from kitecast.types import Floats

DIVIDES = {"heads": "width"}
MOST_GROWTH = 8
"""A size may be raised to this many times the top of its usual range."""


class Space:
    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges
        self.free = [name for name, allowed in ranges.items() if allowed.decode(0) != allowed.decode(1)]

    def decode(self, point: Floats | Sequence[float]) -> Params:
        units = dict(zip(self.free, point, strict=True))
        params = {name: allowed.decode(float(units.get(name, 0.5))) for name, allowed in self.ranges.items()}
        for part, whole in DIVIDES.items():
            if part in params:
                params[part], params[whole] = self._nearest_dividing(part, whole, params)
        return params

    @property
    def defaults(self) -> Params:
        return self.decode([0.5] * len(self.free))

    def fixing(self, params: Params) -> "Space":
        return Space(self.ranges | {name: Choice(choices=(value,)) for name, value in params.items()})

    def _nearest_dividing(self, part: str, whole: str, params: Params) -> tuple[int, int]:
        wanted_part, wanted_whole = int(params[part]), int(params[whole])
        for divisor in sorted(_integers(self.ranges[part]), key=lambda value: abs(value - wanted_part)):
            if multiples := [value for value in _integers(self.ranges[whole]) if not value % divisor]:
                return divisor, min(multiples, key=lambda value: abs(value - wanted_whole))
        raise InputError("bad_range", f"No allowed `{part}` divides an allowed `{whole}`. Widen one of the two ranges.")


def override(name: str, declared: Range | Choice, wanted: Range | Choice | Value) -> Range | Choice:
    """What a user wants for a hyperparameter, checked against what it can be at all."""
    if not isinstance(wanted, Range | Choice):
        wanted = Choice(choices=(wanted,))
    values = (wanted.low, wanted.high) if isinstance(wanted, Range) else wanted.choices
    if isinstance(declared, Choice):
        if isinstance(wanted, Range) or not set(values) <= set(declared.choices):
            raise InputError(
                "bad_range", f"`{name}` takes choices among {quoted(declared.choices)}, not {quoted(values)}."
            )
        return wanted
    if declared.integer:
        low, high, kind = min(declared.low, 2), MOST_GROWTH * declared.high, "whole numbers"
    else:
        low, high, kind = (
            (1e-12, 1e12, "numbers") if declared.log else (min(declared.low, 0.01), max(declared.high, 0.95), "numbers")
        )
    for value in values:
        if isinstance(value, str | bool) or not low <= value <= high or (declared.integer and value % 1):
            raise InputError("bad_range", f"`{name}` takes {kind} from {low:g} to {high:g}, not {value!r}.")
    if isinstance(wanted, Choice):
        return Choice(choices=tuple(int(value) if declared.integer else value for value in values))
    default = declared.default if wanted.default is None else wanted.default
    return Range(
        low=wanted.low,
        high=wanted.high,
        default=default if default is not None and wanted.low < default < wanted.high else wanted.default,
        log=wanted.log if "log" in wanted.model_fields_set else declared.log,
        integer=declared.integer,
    )


def with_overrides(declared: Ranges, wanted: Mapping[str, Range | Choice | Value]) -> Ranges:
    return {name: override(name, usual, wanted[name]) if name in wanted else usual for name, usual in declared.items()}


def _integers(allowed: Range | Choice) -> Sequence[int]:
    if isinstance(allowed, Choice):
        return [int(value) for value in allowed.choices]
    return range(int(allowed.low), int(allowed.high) + 1)
