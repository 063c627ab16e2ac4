"""The shape of a model's inputs. It follows from the data's step, length and kind, and needs no torch."""

from typing import Literal

from kitecast.types import Record
from kitecast.windows.builder import WindowShape

Scaling = Literal["standard", "minmax", "quantile", "log", "root"]
MOST_LABELS = 8


class Layout(Record):
    lookback: int
    gap: int
    horizon: int
    patch: int
    """Steps of the window to one token."""
    cycle: int
    """Steps until the series repeats: a day below daily steps, else a week or a year of months. 0 for none, or if
    the lookback is shorter."""
    week: int
    """Steps in a week, below daily steps. 0 otherwise."""
    workdays: bool
    """Whether the working week matters: to load it does, to a river it does not."""
    floating: bool
    """Whether the target is seen relative to its recent level, because that level drifts."""
    yearly: bool
    """Whether there is enough history to learn the seasons. With less, the day of the year only memorises."""
    climatology: bool
    """Whether columns are seen as departures from their seasonal norm."""
    spiky: bool
    """Whether a lone peak may be real. Only a meter read many times a day has neighbours near enough to tell."""
    naive_lag: int
    """How many steps back the naive forecast looks: a week for load, else a day or a year, else the last reading."""
    scaling: Scaling
    non_negative: bool
    columns: tuple[str, ...]
    """The target, then the future covariates, then the past covariates."""
    future_count: int
    label_counts: tuple[int, ...]
    """For each column, how many labels it has. 0 for numbers."""
    groups: dict[str, tuple[str, ...]]
    """Every column, by its source."""

    @property
    def span(self) -> int:
        return self.gap + self.horizon

    @property
    def window(self) -> WindowShape:
        return WindowShape(self.lookback, self.gap, self.horizon, self.future_count)

    @property
    def channel_columns(self) -> list[int]:
        """The column of each channel. A number is one channel; a category is a flag for each common label."""
        return [column for column, labels in enumerate(self.label_counts) for _ in range(min(labels, MOST_LABELS) or 1)]

    @property
    def future_channels(self) -> int:
        return sum(1 <= column <= self.future_count for column in self.channel_columns)

    @property
    def memories(self) -> list[int]:
        """The lengths of the moving averages that stand for what a building, a soil or a snowpack remembers."""
        if self.week:
            lengths = [self.cycle // 24, self.cycle // 8, self.cycle // 3, self.cycle, 3 * self.cycle]
        else:
            lengths = [2, *(3 * 2**doublings for doublings in range(10))]
        return sorted({1} | {length for length in lengths if 1 < length <= self.lookback})
