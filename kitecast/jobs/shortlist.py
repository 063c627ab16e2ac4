"""Which trials may become the members of a model."""

import math

from kitecast.jobs.lineup import Pick
from kitecast.jobs.spec import EnsembleSpec
from kitecast.jobs.swarm import Trial
from kitecast.models.registry import ARCHITECTURES

NETWORKS_PER_ARCHITECTURE, OTHERS_PER_ARCHITECTURE = 3, 1
LUCK = 0.5
"""The best of many trials is ahead by about this over the root of the history's experience, by chance alone."""


def shortlist(trials: list[Trial], ensemble: EnsembleSpec, experience: float) -> list[Pick]:
    """`trials` are the finished ones, in the order that they were asked for."""
    ranked = sorted(trials, key=Trial.rank)
    if ensemble.method in ("best", "bagging"):
        return [_pick(ranked[0])]
    chosen = []
    for name in dict.fromkeys(str(trial.task.architecture) for trial in ranked):
        own = [trial for trial in ranked if trial.task.architecture == name]
        if ensemble.method != "auto":
            chosen.append(own[0])
            continue
        own = [trial for trial in own if trial.share == own[0].share]
        defaults = min(own, key=lambda trial: trial.task.number)
        better = [trial for trial in own if trial.fitness * (1 + LUCK / math.sqrt(experience)) < defaults.fitness]
        room = NETWORKS_PER_ARCHITECTURE if ARCHITECTURES[name].is_network else OTHERS_PER_ARCHITECTURE
        chosen += [*better[:room], defaults]
    return [_pick(trial) for trial in chosen]


def _pick(trial: Trial) -> Pick:
    task, details = trial.task, trial.outcome.details
    return Pick(
        trial=task.number,
        architecture=str(task.architecture),
        params=task.params,
        epochs=None if details["hurried"] else details["epochs"],
        seconds=details["fit_s"],
        serving_ms=details["serving_ms"],
    )
