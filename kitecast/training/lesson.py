"""All that may be learned from the rows before a cutoff: fault limits, scalers and training examples."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from kitecast.features.graph import Features, Frame
from kitecast.features.layout import Layout
from kitecast.training.examples import Examples
from kitecast.training.forecasts import Forecasts
from kitecast.training.foresight import Foresight
from kitecast.training.regression import flat_inputs, ridge
from kitecast.training.targets import established, learn_faults
from kitecast.training.windows import Source, Windows
from kitecast.types import Floats, Ints

# Neighbouring windows and leads are near copies of each other, so a sample teaches as much as all of them.
LEADS_PER_WINDOW = 12
WINDOWS_PER_SPAN = 12
FEWEST_WINDOWS, MOST_WINDOWS = 4000, 24_000
VALIDATION_WINDOWS = 1200
VALUES_PER_CHUNK = 600_000
MOST_CACHED_VALUES = 50_000_000

Damage = Callable[[Windows], None]


class Lesson:
    def __init__(
        self,
        layout: Layout,
        values: Floats,
        calendar: Floats,
        foresight: Foresight,
        cutoff: int,
        sensor_dropout: float,
        seed: int,
        tick: Callable[[], object] = lambda: None,
        seconds: float = math.inf,
    ) -> None:
        """`values` is [series, time, column]. `calendar` runs `layout.span` steps past it. `tick` may interrupt.

        If making its examples takes more than `seconds`, it makes do with fewer.
        """
        self.layout, self.cutoff, self._tick, self._foresight = layout, cutoff, tick, foresight
        self._values, self._calendar, self._dropout, self._seed = values, calendar, sensor_dropout, seed
        self._seconds = seconds
        self.done = 1.0
        """The share of its examples that there was time to make."""
        self.faults = learn_faults(layout, values[:, :cutoff, 0])
        self.source = self.source_until(cutoff)
        clean = np.concatenate([self.source.actuals[:, None], self.source.values[:, 1:]], 1)[..., :cutoff]
        self.features = Features(layout, clean.transpose(0, 2, 1), calendar[:cutoff])
        self._validation: dict[int, Examples] = {}

    def source_until(self, stop: int) -> Source:
        return Source(self.layout, self._values, self._calendar, stop, self.faults, self._foresight)

    @cached_property
    def sample(self) -> Frame:
        """Two windows with every lead, which show the shapes of things."""
        series, origins = (part[[0, -1]] for part in self.source.origins(0))
        leads = torch.arange(self.layout.gap, self.layout.span)
        return self.features.forward(*self.source.windows(series, origins), leads)

    @cached_property
    def examples(self) -> Examples:
        """To train on, in random order."""
        rng = np.random.default_rng(self._seed)
        series, origins = self.source.origins(0)
        inputs = self.sample.inputs
        room = MOST_CACHED_VALUES // (inputs.window[0].numel() + LEADS_PER_WINDOW * inputs.steps.shape[-1])
        wanted = np.clip(WINDOWS_PER_SPAN * len(origins) // self.layout.horizon, FEWEST_WINDOWS, MOST_WINDOWS)
        picks = rng.permutation(len(origins))[: min(int(wanted), room)]
        examples = Examples.collect(self._training_chunks(series[picks], origins[picks], rng), 2 * len(picks))
        examples = examples.rows(torch.from_numpy(rng.permutation(len(examples))))
        return replace(examples, weight=examples.weight * self._stakes(examples))

    def validation(self, stop: int) -> Examples:
        """A sample, in random order, of the windows from the cutoff to `stop`."""
        if stop not in self._validation:
            rng, source = np.random.default_rng(self._seed), self.source_until(stop)
            series, origins = source.origins(self.cutoff)
            fair = np.flatnonzero(established(self.layout, self.source.actuals)[series])
            picks = rng.permutation(fair if fair.size else np.arange(len(origins)))[:VALIDATION_WINDOWS]
            self._validation[stop] = self.cut(source, series[picks], origins[picks], rng)
        return self._validation[stop]

    def cut(
        self,
        source: Source,
        series: Ints,
        origins: Ints,
        rng: np.random.Generator | None = None,
        damage: Damage | None = None,
    ) -> Examples:
        """With `rng`, each chunk of windows gets a random few of the leads. Without, all."""
        return Examples.collect(self._chunks(source, series, origins, rng, damage), len(origins))

    def forecasts(self, examples: Examples, output: Tensor) -> Forecasts:
        return Forecasts.of(examples, self.restore(examples, output).numpy())

    def restore(self, examples: Examples, forecast: Tensor) -> Tensor:
        """A member's [row, lead, level] in raw units."""
        scaled = examples.anchor[..., None] + forecast
        return self.features.scaler.restore(scaled.flatten(1), examples.series).view(scaled.shape)

    def _training_chunks(self, series: Ints, origins: Ints, rng: np.random.Generator) -> Iterator[Examples]:
        """These windows, and then some of them again with a fault. They are in random order, so any start is fair."""
        deadline, made = time.monotonic() + self._seconds, 0
        for chunk in self._chunks(self.source, series, origins, rng, None):
            yield chunk
            made += len(chunk)
            if made >= FEWEST_WINDOWS and time.monotonic() > deadline:
                break
        self.done = made / len(origins)
        if count := round(made * self._dropout / (1 - self._dropout)):
            again = rng.choice(made, min(count, made))
            for chunk in self._chunks(self.source, series[again], origins[again], rng, lambda w: self._damage(w, rng)):
                yield replace(chunk, intact=~chunk.intact)

    @torch.no_grad()
    def _chunks(
        self, source: Source, series: Ints, origins: Ints, rng: np.random.Generator | None, damage: Damage | None
    ) -> Iterator[Examples]:
        layout = self.layout
        size = VALUES_PER_CHUNK // ((layout.lookback + layout.span) * len(layout.channel_columns))
        size = int(np.clip(size, 8, 96 if rng and layout.horizon > LEADS_PER_WINDOW else 512))
        for first in range(0, len(origins), size):
            self._tick()
            ids, starts = series[first : first + size], origins[first : first + size]
            leads = layout.gap + (_some_leads(layout.horizon, rng) if rng else np.arange(layout.horizon))
            windows = source.windows(ids, starts)
            if damage:
                damage(windows)
            frame = self.features(*windows, torch.from_numpy(leads))
            actual = torch.from_numpy(source.actual(ids, starts, leads))
            yield Examples(
                **frame.inputs._asdict(),
                anchor=frame.anchor,
                target=self.features.scaler.target(actual, windows.series) - frame.anchor,
                actual=actual,
                weight=(~actual.isnan()).float(),
                leads=torch.from_numpy(leads).expand(len(ids), -1),
                series=windows.series,
                origin=torch.from_numpy(starts),
                size=self.features.scaler.sizes[windows.series],
                intact=torch.ones(len(ids), dtype=torch.bool),
            )

    def _damage(self, windows: Windows, rng: np.random.Generator) -> None:
        """One fault for each window: a dead sensor, a lost forecast, or a meter that has been out for a while."""
        count, lookback = len(windows.series), self.layout.lookback
        column = torch.from_numpy(rng.integers(len(self.layout.columns), size=count))
        ahead_only = torch.from_numpy(rng.random(count) < 0.5) & (column <= self.layout.future_count)
        for one in range(1, len(self.layout.columns)):
            windows.blank([one], (column == one) & ahead_only, ahead_only=True)
            windows.blank([one], (column == one) & ~ahead_only)
        outage = torch.from_numpy((2.0 * lookback) ** rng.random(count)) * (column == 0)
        windows.history[:, 0][torch.arange(lookback, 0, -1) <= outage[:, None]] = torch.nan

    def _stakes(self, examples: Examples) -> Tensor:
        """How many raw units one scaled unit is worth: on a compressed scale, far more in a flood than in a drought.

        It is taken at a rough forecast. Weighting by the actual value would bias every quantile upward.
        """
        if self.layout.scaling != "root":
            return torch.ones(())
        inputs = flat_inputs(examples.summary, examples.steps)
        weights, intercept = ridge(inputs, examples.target.flatten(), examples.weight.flatten(), torch.tensor(0.01))
        rough = (inputs @ weights + intercept).view(examples.target.shape)
        low, high = self.restore(examples, rough[..., None] + torch.tensor([-0.05, 0.05])).unbind(-1)
        stakes = ((high - low) / examples.size[:, None]) ** 0.7
        return stakes / stakes.mean()


def _some_leads(horizon: int, rng: np.random.Generator) -> Ints:
    """One lead from each of several equal parts of the horizon."""
    edges = np.linspace(0, horizon, min(horizon, LEADS_PER_WINDOW) + 1).round().astype(int)
    return rng.integers(edges[:-1], edges[1:])
