"""What a model leans on: how much worse it gets without each source, and where its networks look."""

import numpy as np
import torch

from kitecast.models.member import Member
from kitecast.training.examples import Examples
from kitecast.training.forecaster import Forecaster
from kitecast.training.forecasts import Forecasts
from kitecast.training.lesson import Damage, Lesson
from kitecast.training.windows import Source
from kitecast.types import Ints, Json

MOST_WINDOWS, FEWEST_WINDOWS = 400, 48
WINDOWS_IN_ALL = 2000


def importance(model: Forecaster, lesson: Lesson, source: Source, series: Ints, origins: Ints) -> Json:
    """By source: the share by which MAE rises when its columns are blank."""
    layout = lesson.layout
    count = int(np.clip(WINDOWS_IN_ALL // len(layout.groups), FEWEST_WINDOWS, MOST_WINDOWS))
    picks = np.random.default_rng(0).permutation(len(origins))[:count]

    def error(damage: Damage | None) -> float:
        examples = lesson.cut(source, series[picks], origins[picks], np.random.default_rng(0), damage)
        return Forecasts.of(examples, model.predict(examples)[1].numpy()).error("mae")

    def blanker(names: tuple[str, ...]) -> Damage:
        return lambda windows: windows.blank([layout.columns.index(name) for name in names])

    whole = error(None)
    return {group: error(blanker(names)) / whole - 1 if whole else None for group, names in layout.groups.items()}


def looks(member: Member, examples: Examples, months: Ints, groups: list[str]) -> Json:
    """`attention`: the mean weight of each token, oldest first. `gates`: how open each source's gate is, by month."""
    found: Json = {}
    weights = member.explain(examples)
    if "attention" in weights:
        found["attention"] = weights["attention"].mean(0).tolist()
    if "gates" in weights:
        found["gates"] = [
            {"month": month, "open": dict(zip(groups, gates.tolist(), strict=True))}
            for month in np.unique(months).tolist()
            for gates in [weights["gates"][torch.from_numpy(months == month)].mean(0)]
        ]
    return found
