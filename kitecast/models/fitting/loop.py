"""The training loop of every network, with its learning rate schedule, early stopping and pruning."""

import math
import time
from collections.abc import Callable

from torch import Tensor, nn

from kitecast.models.fitting.config import RUNGS, FitConfig, FitResult
from kitecast.models.fitting.stepper import Stepper

WARM_UP = 0.05
PLATEAU_EPOCHS = 4


def fit(
    network: nn.Module, stepper: Stepper, epochs: int, config: FitConfig, predict: Callable[[], Tensor]
) -> FitResult:
    """Train the network. `predict` returns the network's output on the validation windows."""
    training, result = config.training, FitResult()
    total = (config.epochs or epochs) * stepper.steps_per_epoch
    best, best_epoch, best_weights = math.inf, 0, None
    started, done, steps, slowdown = time.monotonic(), 0.0, 0, 1.0
    while done < 1:
        config.check_cancelled()
        # A refit has no validation error in which to detect a plateau, so it uses the cosine schedule.
        annealed = training.schedule == "cosine" or (training.schedule == "plateau" and config.eval_set is None)
        stepper.step(_warm_cosine(done + 0.5 / total) if annealed else slowdown)
        steps += 1
        done = max(steps / total, (time.monotonic() - started) / max(config.time_limit_s, 1e-3))
        epoch = math.ceil(steps / stepper.steps_per_epoch)
        result.epochs, result.completed_share = epoch, steps / total if done >= 1 else 1.0
        at_rung = any(done >= share for share in RUNGS[len(result.rung_errors) :])
        at_epoch_end = training.validates_every_epoch and not steps % stepper.steps_per_epoch
        if config.eval_set is None or not (at_rung or at_epoch_end or done >= 1):
            continue

        error = config.eval_set.error(predict())
        if not math.isfinite(error):
            break
        result.curve.append(error)
        if error < best:
            best, best_epoch = error, epoch
            if training.patience:
                best_weights = {name: value.clone() for name, value in network.state_dict().items()}
        elif at_epoch_end and epoch > best_epoch and not (epoch - best_epoch) % PLATEAU_EPOCHS:
            slowdown *= 0.5 if training.schedule == "plateau" else 1
        if at_rung:
            prune_thresholds = config.eval_set.prune_thresholds[len(result.rung_errors) :]
            result.rung_errors.append(best)
            if prune_thresholds and best > prune_thresholds[0]:
                result.pruned = True
                break
        if training.patience and epoch - best_epoch >= training.patience:
            break
    if best_weights is not None:
        network.load_state_dict(best_weights)
        result.epochs = best_epoch
    return result


def _warm_cosine(done: float) -> float:
    return min(done / WARM_UP, (1 + math.cos(math.pi * min(done, 1))) / 2)
