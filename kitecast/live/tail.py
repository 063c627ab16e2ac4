"""The stretch of a dataset that a model needs, as arrays. It is made once for each version of the dataset."""

from dataclasses import dataclass, field, replace

import numpy as np

from kitecast.errors import InputError
from kitecast.inference.contract import Contract
from kitecast.inference.timeline import step_number, step_time
from kitecast.inference.weather import derive_inputs
from kitecast.live.outlook import Outlook
from kitecast.series.findings import quoted
from kitecast.series.grid import Grid, Step
from kitecast.series.readings import Outline, Readings
from kitecast.types import Floats


@dataclass(slots=True, eq=False)
class Tail:
    grid: Grid
    start_s: int
    """Positions count steps from here. Like every time that is an integer, it is in seconds since 1970."""
    values: Floats
    """[series, column, step]: the contract's series and `history_columns`."""
    outlook: Outlook | None
    dataset_end: np.datetime64
    """The dataset's last row, which may lie outside this stretch."""
    weather: Floats | None = None
    """[variable, step]: what a derived column was worked out from."""
    warnings: list[str] = field(default_factory=list)

    @property
    def start(self) -> np.datetime64:
        return np.datetime64(self.start_s, "s")

    def position(self, time: int) -> int:
        """Of the step in which `time` lies."""
        if step_s := self.grid.step.seconds:
            return (time - self.start_s) // step_s
        return int(self.grid.steps_between(self.start, np.datetime64(time, "s")))

    def time(self, position: int) -> int:
        number, phase = step_number(self.grid, self.start_s)
        return step_time(self.grid, number + position, phase)

    def between(self, first: int, last: int) -> "Tail":
        """The steps that lie wholly within these times."""
        start, stop = max(self.position(first - 1) + 1, 0), max(self.position(last), 0)
        values = self.values[..., start:stop]
        return Tail(self.grid, self.time(start), values, self.outlook, self.dataset_end, self.weather, self.warnings)

    def over(self, older: "Tail") -> "Tail":
        """With the steps of `older` that lie outside this one's."""
        parts = [part for part in (older, self) if part.values.shape[-1]] or [self]
        start_s = min(part.start_s for part in parts)
        firsts = [-part.position(start_s) for part in parts]
        length = max(first + part.values.shape[-1] for first, part in zip(firsts, parts, strict=True))
        values = np.full((*self.values.shape[:-1], length), np.nan, self.values.dtype)
        for first, part in zip(firsts, parts, strict=True):
            values[..., first : first + part.values.shape[-1]] = part.values
        return replace(self, start_s=start_s, values=values)

    def as_inputs(self, contract: Contract) -> "Tail":
        """With the model's `input_columns` on its own grid. Of a logger's rows, only whole days count."""
        if (derived := contract.derived) is None:
            return self
        around = self.grid.times(self.start, self.values.shape[-1] + 2, -1)
        times, local = around[1:-1], self.grid.local(around).astype("M8[D]")
        whole = np.flatnonzero((local[0] < local[1:-1]) & (local[1:-1] < local[-1]))
        daily = replace(self, grid=contract.grid, dataset_end=self.grid.local(np.array([self.dataset_end]))[0])
        if not whole.size:
            return replace(daily, start_s=_seconds(local[0]), values=np.empty((1, len(derived.inputs), 0)))
        raw = dict(zip(contract.history_columns, self.values[0][:, whole], strict=True))
        days, columns = derive_inputs(derived, self.grid, times[whole], raw)
        return replace(
            daily,
            start_s=_seconds(days.times[0]),
            values=np.stack([(raw | columns)[name] for name in derived.inputs])[None],
            outlook=self.outlook if self.grid.step.is_dated else None,
            weather=np.stack([days.weather[variable] for variable in derived.weather.variables]),
            warnings=[*self.warnings, *(f"history: {warning}" for warning in days.warnings())],
        )


def _seconds(time: np.datetime64) -> int:
    return int(time.astype("M8[s]").astype(int))


def padded(values: Floats, first: int, count: int) -> Floats:
    """A float32 copy of `count` positions of the last axis, with NaN for those that it lacks."""
    inside = values[..., max(first, 0) : max(first + count, 0)]
    if inside.shape[-1] == count:
        return inside.astype(np.float32)
    cut = np.full((*values.shape[:-1], count), np.nan, np.float32)
    cut[..., max(-first, 0) :][..., : inside.shape[-1]] = inside
    return cut


def make_tail(contract: Contract, dataset: Outline, rows: Readings, forecasts: Readings | None = None) -> Tail:
    check_fits(contract, dataset)
    start = rows.times[0] if len(rows) else dataset.span[0]
    steps, series = dataset.grid.steps_between(start, rows.times), rows.positions_in(contract.series)
    known, warnings = series >= 0, []
    shape = len(contract.series) or 1, len(contract.history_columns), steps.max(initial=-1) + 1
    # The graph takes float32, but a derived column is worked out as it was for training.
    values = np.full(shape, np.nan, np.float64 if contract.derived else np.float32)
    cells = (series * shape[1] * shape[2] + steps)[known]  # Each row's place in the flattened array, for column 0.
    for position, name in enumerate(contract.history_columns):
        numbers, labels = rows.numbers(name)
        if labels is not None:
            numbers = contract.recode(name, labels, numbers)
            if unknown := set(labels) - set(contract.categories[name]):
                warnings.append(f"{name} has {quoted(sorted(unknown))}, which training never saw: treated as missing.")
        values.reshape(-1)[position * shape[2] :][cells] = numbers[known]
    outlook = Outlook(forecasts, contract.series, contract.future_columns) if forecasts else None
    return Tail(dataset.grid, _seconds(start), values, outlook, dataset.span[1], warnings=warnings)


def check_fits(contract: Contract, dataset: Outline) -> None:
    """A dataset can be renamed in part, or replaced under its name, after a model was trained on it."""
    step = Step.parse(contract.derived.step if contract.derived else contract.step)
    lacking = [
        name
        for name in contract.history_columns
        if name not in dataset.columns or (name in dataset.text_columns) != (name in contract.categories)
    ]
    if dataset.grid != Grid(step, contract.timezone):
        fault = f"is at {dataset.step} in zone {dataset.timezone}, and the model at {step} in {contract.timezone}"
    elif step.seconds and not contract.derived and dataset.first % step.seconds != contract.phase_s:
        fault = "has its rows between the model's steps"
    elif lacking:
        fault = f"no longer has the model's column {quoted(lacking)}"
    elif bool(dataset.series) != bool(contract.series):
        fault = f"has {len(dataset.series) or 'no'} named series, and the model {len(contract.series) or 'none'}"
    else:
        return
    raise InputError("dataset_mismatch", f"The model's dataset {fault}. Restore it, train again, or send `history`.")
