"""The task that weighs the shortlisted trials on their validation forecasts."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import torch

from kitecast.jobs.bench import Artifacts, Bench
from kitecast.jobs.lineup import Pick
from kitecast.jobs.orders import SelectOrders
from kitecast.jobs.plan import Setup
from kitecast.jobs.tasks import Details, Done, Outcome, Task
from kitecast.models.registry import ARCHITECTURES
from kitecast.training import weights
from kitecast.training.forecaster import blend
from kitecast.training.forecasts import Forecasts
from kitecast.types import Floats

SERVING_MS = 0.9
"""For all members together. With the feature graph, it keeps a forecast of 96 steps under 2 ms."""
MOST_MEMBERS, LEAST_WEIGHT, LEAST_COPY_WEIGHT = 12, 0.03, 0.07
EVEN_TRUST = 150
"""The experience at which validation errors count as much as what usually works."""
RULES = {"inverse_mse": weights.inverse_mse, "stacking": weights.stacking}


def select(bench: Bench, task: Task, orders: SelectOrders, artifacts: Artifacts) -> Done:
    setup = bench.plan.setups[task.candidate]
    allowance_s = orders.allowance_s or math.inf
    # One slow member must leave room for others: its refit can hurry.
    picks = [pick.model_copy(update={"seconds": min(pick.seconds, allowance_s / 2)}) for pick in orders.picks]
    forecasts = [Forecasts.loads(artifacts[pick.trial]) for pick in picks]
    if setup.weighs_apart:
        origin = forecasts[0].origin
        folds = [(start <= origin) & (origin < stop) for start, stop in bench.plan.split.folds]
        unwatched = np.any([inside & (origin > np.median(origin[inside])) for inside in folds], axis=0)
        forecasts = [one.rows(unwatched) for one in forecasts] if unwatched.any() else forecasts
    misses, ensemble = np.stack([one.misses for one in forecasts]), setup.method.ensemble

    if ensemble.method == "auto":
        shares = _affordable_shares(misses, picks, setup, allowance_s)
    else:
        shares = RULES.get(ensemble.method, weights.mean)(misses)
    heaviest_first = [index for index in np.argsort(-shares, kind="stable") if shares[index]]
    chosen = [picks[index].model_copy(update={"weight": float(shares[index])}) for index in heaviest_first]
    if ensemble.method == "bagging":
        chosen = chosen[0].copies(ensemble.bags)
    elif ensemble.method == "auto" and math.isfinite(allowance_s):
        hurried_by_s = sum(orders.picks[index].seconds - picks[index].seconds for index in heaviest_first)
        chosen = _with_spare_copies(chosen, allowance_s - hurried_by_s)

    stacked = torch.from_numpy(np.stack([one.quantiles for one in forecasts], axis=2))
    blended = replace(forecasts[0], quantiles=blend(stacked, torch.from_numpy(shares).float()).numpy())
    details = Details(picks=tuple(chosen), is_fixed=ensemble.method != "auto")
    score = blended.error(setup.method.search.metric)
    return Done(Outcome(status="complete", score=score, details=details), blended.dumps())


def _affordable_shares(misses: Floats, picks: list[Pick], setup: Setup, allowance_s: float) -> Floats:
    """Weights among as many members as can be refitted in time and served quickly."""
    power, trust = 1 if setup.method.search.metric == "mae" else 2, setup.experience / (setup.experience + EVEN_TRUST)

    def shares_among(members: list[int]) -> Floats:
        kin = Counter(picks[index].architecture for index in members)
        priors = np.array([ARCHITECTURES[name].prior / kin[name] for name in (picks[i].architecture for i in members)])
        shares = np.zeros(len(picks))
        shares[members] = trust * weights.greedy(misses[members], power)
        shares[members] += (1 - trust) * weights.tempered(misses[members], priors, power)
        return shares

    shares = shares_among(list(range(len(picks))))
    first, *others = np.argsort(-shares, kind="stable").tolist()
    kept = [first]
    for index in others:
        if shares[index] >= LEAST_WEIGHT and _is_affordable([picks[one] for one in [*kept, index]], allowance_s):
            kept.append(index)
    return shares_among(kept)


def _with_spare_copies(picks: list[Pick], allowance_s: float) -> list[Pick]:
    """Time that is left goes on more seeds of the heaviest networks, which averages their luck away."""
    counts = [1] * len(picks)

    def lineup() -> list[Pick]:
        copies = [copy for pick, count in zip(picks, counts, strict=True) for copy in pick.copies(count)]
        return sorted(copies, key=lambda copy: copy.copy_number)

    networks = [index for index, pick in enumerate(picks) if ARCHITECTURES[pick.architecture].is_network]
    while networks:
        index = max(networks, key=lambda one: picks[one].weight / counts[one])
        counts[index] += 1
        if picks[index].weight / counts[index] < LEAST_COPY_WEIGHT or not _is_affordable(lineup(), allowance_s):
            counts[index] -= 1
            networks.remove(index)
    return lineup()


def _is_affordable(picks: list[Pick], allowance_s: float) -> bool:
    seconds, serving_ms = sum(pick.seconds for pick in picks), sum(pick.serving_ms for pick in picks)
    return len(picks) <= MOST_MEMBERS and seconds <= allowance_s and serving_ms <= SERVING_MS
