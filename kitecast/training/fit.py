"""The one loop that trains every network: its schedule, early stopping and pruning."""

import math
import time
from collections.abc import Callable

from torch import Tensor, nn

from kitecast.training.drill import MILESTONES, Drill, Progress
from kitecast.training.stepper import Stepper

WARM_UP = 0.05
PLATEAU_EPOCHS = 4


def fit(network: nn.Module, stepper: Stepper, epochs: int, drill: Drill, predict: Callable[[], Tensor]) -> Progress:
    """`predict` gives the network's output on the watched windows."""
    training, progress = drill.training, Progress()
    total = (drill.epochs or epochs) * stepper.steps_per_epoch
    best, best_epoch, best_weights = math.inf, 0, None
    started, done, steps, slowdown = time.monotonic(), 0.0, 0, 1.0
    while done < 1:
        drill.tick()
        # A refit has no plateau to watch for, so it anneals instead.
        annealed = training.schedule == "cosine" or (training.schedule == "plateau" and drill.watch is None)
        stepper.step(_warm_cosine(done + 0.5 / total) if annealed else slowdown)
        steps += 1
        done = max(steps / total, (time.monotonic() - started) / max(drill.seconds, 1e-3))
        epoch = math.ceil(steps / stepper.steps_per_epoch)
        progress.epochs, progress.done = epoch, steps / total if done >= 1 else 1.0
        at_milestone = any(done >= share for share in MILESTONES[len(progress.milestones) :])
        at_epoch_end = training.watches_every_epoch and not steps % stepper.steps_per_epoch
        if drill.watch is None or not (at_milestone or at_epoch_end or done >= 1):
            continue

        error = drill.watch.error(predict())
        if not math.isfinite(error):
            break
        progress.curve.append(error)
        if error < best:
            best, best_epoch = error, epoch
            if training.patience:
                best_weights = {name: value.clone() for name, value in network.state_dict().items()}
        elif at_epoch_end and epoch > best_epoch and not (epoch - best_epoch) % PLATEAU_EPOCHS:
            slowdown *= 0.5 if training.schedule == "plateau" else 1
        if at_milestone:
            bars = drill.watch.bars[len(progress.milestones) :]
            progress.milestones.append(best)
            if bars and best > bars[0]:
                progress.pruned = True
                break
        if training.patience and epoch - best_epoch >= training.patience:
            break
    if best_weights is not None:
        network.load_state_dict(best_weights)
        progress.epochs = best_epoch
    return progress


def _warm_cosine(done: float) -> float:
    return min(done / WARM_UP, (1 + math.cos(math.pi * min(done, 1))) / 2)
