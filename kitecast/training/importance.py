"""What a model relies on: how much worse it gets without each group of columns."""

import math

import numpy as np

from kitecast.training.ensemble import Ensemble
from kitecast.training.training_set import Corruption, TrainingSet
from kitecast.types import Ints
from kitecast.windows.sampler import WindowSampler

MOST_WINDOWS, FEWEST_WINDOWS = 400, 48
WINDOWS_IN_ALL, WINDOWS_WITH_PRETRAINED = 2000, 300
"""The pre-trained member is many times slower in torch than the others, so it gets fewer windows."""


def importance(
    model: Ensemble, training_set: TrainingSet, sampler: WindowSampler, series: Ints, origins: Ints
) -> dict[str, float | None]:
    """Return, for each group of columns, the share by which the MAE rises when the group is blank."""
    layout = training_set.layout
    in_all = WINDOWS_WITH_PRETRAINED if model.has_pretrained else WINDOWS_IN_ALL
    count = int(np.clip(in_all // len(layout.groups), FEWEST_WINDOWS, MOST_WINDOWS))
    drawn = np.random.default_rng(0).permutation(len(origins))[:count]

    def error(corrupt: Corruption | None) -> float:
        examples = training_set.make_examples(sampler, series[drawn], origins[drawn], np.random.default_rng(0), corrupt)
        return model.predict(examples).blended.error("mae")

    def rise_without(names: tuple[str, ...]) -> float | None:
        blanked = error(lambda windows: windows.blank([layout.columns.index(name) for name in names]))
        return blanked / whole - 1 if whole and math.isfinite(blanked + whole) else None

    whole = error(None)
    return {group: rise_without(names) for group, names in layout.groups.items()}
