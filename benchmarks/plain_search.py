"""The peers of the search: the salp-bilstm-attention model as it is usually written, in a plain loop and under Optuna.

Both get the recipe's ranges and the job's own training, validation and test spans.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import optuna
import pandas as pd
import torch
from torch import Tensor, nn

from kitecast.jobs.planning.plan import Plan
from kitecast.jobs.planning.split import RowRange
from kitecast.search.ranges import Params, Range
from kitecast.search.space import SearchSpace
from kitecast.series.panel import Panel
from kitecast.windows.sampler import learn_faults, without_faults

DAY, LOOKBACK = 96, 288


class PlainModel(nn.Module):
    def __init__(self, columns: int, first: int, second: int, dense: int) -> None:
        super().__init__()
        self.first = nn.LSTM(columns, first, batch_first=True, bidirectional=True)
        self.second = nn.LSTM(2 * first, second, batch_first=True, bidirectional=True)
        self.attention = nn.Sequential(nn.Linear(2 * second, second), nn.Tanh(), nn.Linear(second, 1), nn.Softmax(1))
        self.head = nn.Sequential(nn.Linear(2 * second, dense), nn.ReLU(), nn.Linear(dense, DAY))

    def forward(self, window: Tensor) -> Tensor:
        states = self.second(self.first(window)[0])[0]
        return self.head((states * self.attention(states)).sum(1))


@dataclass(frozen=True)
class Scores:
    rmse: float
    mape: float


class PlainTask:
    """Learns the days before the span, and is scored on those in it. Meter faults are replaced, as ours are."""

    def __init__(self, plan: Plan, panel: Panel, span: RowRange, device: str = "cpu") -> None:
        (cutoff, stop), layout = span, plan.candidates[0].layout
        rows, target = pd.DataFrame(panel.values[0, :stop], copy=True), panel.values[:, :stop, 0]
        rows[0] = without_faults(layout.window, target, learn_faults(target[:, :cutoff], spiky=layout.spiky))[0, :stop]
        values, self.device = torch.tensor(rows.ffill().to_numpy()).float(), device
        self.low = values[:cutoff].amin(0)
        self.range = values[:cutoff].amax(0) - self.low
        days = ((values - self.low) / self.range).unfold(0, LOOKBACK + DAY, DAY).transpose(1, 2)
        starts = LOOKBACK + DAY * torch.arange(len(days))
        self.training, self.later = days[starts + DAY <= cutoff], days[starts >= cutoff].to(device)

    def epochs(self, params: Params) -> Iterator[PlainModel]:
        """The model after each epoch."""
        sizes = (int(params[name]) for name in ("hidden", "second_hidden", "dense"))
        model = PlainModel(self.training.shape[-1], *sizes).to(self.device)
        optimiser = torch.optim.Adam(model.parameters(), params["learning_rate"])
        batches = torch.utils.data.DataLoader(self.training, params["batch_size"], shuffle=True)
        for _ in range(params["epochs"]):
            for batch in batches:
                batch = batch.to(self.device)
                optimiser.zero_grad()
                loss = nn.functional.mse_loss(model(batch[:, :LOOKBACK]), batch[:, LOOKBACK:, 0])
                loss.backward()
                optimiser.step()
                loss.item()
            yield model

    @torch.no_grad()
    def scores(self, model: PlainModel) -> Scores:
        actual = self.later[:, LOOKBACK:, 0]
        miss = (model(self.later[:, :LOOKBACK]) - actual).cpu() * self.range[0]
        shares = miss.abs() / (actual.cpu() * self.range[0] + self.low[0])
        return Scores(float(miss.square().mean().sqrt()), 100 * float(shares.mean()))


def plain_seconds(plan: Plan, panel: Panel, device: str, candidates: list[Params]) -> float:
    """The mean time to train one of the candidates to the end, scaled up from its second epoch."""
    task, seconds = PlainTask(plan, panel, plan.split.folds[0], device), []
    for params in candidates:
        epochs = task.epochs(params)
        next(epochs)
        started = time.perf_counter()
        next(epochs)
        seconds.append((time.perf_counter() - started) * params["epochs"])
    return float(np.mean(seconds))


def optuna_search(plan: Plan, panel: Panel, trials: int, most_cpu_s: float) -> optuna.Study:
    """TPE with the median pruner, on one thread. Each trial has `cpu_s`, the processor time at which it ended."""
    task, started = PlainTask(plan, panel, plan.split.folds[0]), time.process_time()
    free = {name: _ranges(plan)[name] for name in SearchSpace(_ranges(plan)).free}

    def objective(trial: optuna.Trial) -> float:
        try:
            for epoch, model in enumerate(task.epochs({name: _suggest(trial, name, free[name]) for name in free})):
                trial.report(error := task.scores(model).rmse, epoch)
                if trial.should_prune():
                    raise optuna.TrialPruned
            return error
        finally:
            trial.set_user_attr("cpu_s", spent := time.process_time() - started)
            if spent > most_cpu_s:
                trial.study.stop()

    torch.manual_seed(0)
    sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=5)
    study = optuna.create_study(sampler=sampler, pruner=optuna.pruners.MedianPruner(n_startup_trials=2))
    study.enqueue_trial({name: SearchSpace(_ranges(plan)).defaults[name] for name in free})
    study.optimize(objective, trials)
    return study


def plain_test_scores(plan: Plan, panel: Panel, params: Params) -> Scores:
    """Of one candidate, refitted on all the days before the test."""
    task = PlainTask(plan, panel, plan.split.holdout[0])
    torch.manual_seed(0)
    *_, model = task.epochs(params)
    return task.scores(model)


def _ranges(plan: Plan) -> dict[str, Range]:
    return plan.candidates[0].ranges["bilstm_attention"]


def _suggest(trial: optuna.Trial, name: str, span: Range) -> float:
    if span.integer:
        return trial.suggest_int(name, int(span.low), int(span.high), log=span.log)
    return trial.suggest_float(name, span.low, span.high, log=span.log)
