"""The errors of forecasts that were issued in live use, on which a new version's intervals are recalibrated."""

from kitecast.types import Record


class LiveResiduals(Record):
    """A sample of forecast steps, stored by column.

    The intervals that were issued are left out, so that an earlier widening cannot be applied twice.
    """

    series: tuple[str, ...]
    times: tuple[int, ...]
    """In seconds since 1970."""
    leads: tuple[int, ...]
    errors: tuple[float, ...]
    """The actual less the forecast."""
