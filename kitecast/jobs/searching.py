"""The search: a swarm for each architecture, asked and told a whole generation at a time."""

import math
from functools import partial
from itertools import accumulate, groupby

from kitecast.jobs.orders import TrialOrders
from kitecast.jobs.plan import EXAMPLES_SHARE, Setup
from kitecast.jobs.script import Ledger, Script, derived_seed
from kitecast.jobs.swarm import Swarm, Trial
from kitecast.jobs.tasks import Outcome, Task
from kitecast.search.ranges import Params
from kitecast.types import Json

LONGEST_TRIAL_SHARE = 0.35
MOST_GENERATIONS = 40
FURTHER_NETWORKS_WAIT = 2.5
"""Until each of the other swarms has had three trials."""


def search(setup: Setup, candidate: int, seed: int, ledger: Ledger, end_s: float | None) -> Script[list[Trial]]:
    """Runs generations until their count is reached, time is up, or nothing improves any more."""
    spec, start_s = setup.method.search, ledger.now_s
    swarms = [Swarm(setup, name, derived_seed(seed, turn)) for turn, name in enumerate(setup.ranges)]
    active = swarms
    seconds = None if end_s is None else LONGEST_TRIAL_SHARE * (end_s - start_s)
    reserve_s = 0 if end_s is None else EXAMPLES_SHARE * (end_s - start_s)
    for generation in range(spec.iterations or MOST_GENERATIONS):
        spent = 0 if end_s is None else (ledger.now_s - start_s) / max(end_s - start_s, 1e-3)
        if not active or (generation and spent > 0.95):
            break
        progress = max(spent, generation / (spec.iterations or MOST_GENERATIONS))
        is_early = generation < spec.subset_generations and generation + 1 != spec.iterations and spent < 0.5
        share = spec.subset_share if is_early else 1.0
        tasks: list[Task] = []
        bars = {swarm: swarm.bars(share) for swarm in active}
        for swarm, params in _by_urgency(active, progress):
            twin = swarm.twins[share].earlier(params, ledger.count)
            is_first = not generation and not tasks
            orders = TrialOrders(
                needed=is_first, seconds=seconds, reserve_s=reserve_s, share=share, bars=bars[swarm], repeats=twin
            )
            what = {"generation": generation, "architecture": swarm.architecture, "params": params}
            tasks.append(ledger.task(orders, candidate=candidate, deadline_s=end_s, **what))
        outcomes = yield from ledger.run(tasks)
        trials = [
            Trial(task, one, share, _fitness(one, spec.size_penalty)) for task, one in zip(tasks, outcomes, strict=True)
        ]
        for swarm in active:
            swarm.tell([trial for trial in trials if trial.task.architecture == swarm.architecture])
        if any(outcome.status == "skipped" for outcome in outcomes):
            break
        if spec.iterations is None:
            active = [swarm for swarm in active if swarm.is_worth_more(swarms)]
    return sorted((trial for swarm in swarms for trial in swarm.trials), key=lambda trial: trial.task.number)


def _by_urgency(swarms: list[Swarm], progress: float) -> list[tuple[Swarm, Params]]:
    """What a short budget should try first: each kind of member, then a network fitted more and less closely.

    Further networks come after that, since the encoder seldom matters as much.
    """
    further = [swarm for swarm in swarms if swarm.is_network][1:]
    asked = [
        (rank + FURTHER_NETWORKS_WAIT * (swarm in further), swarm, params)
        for swarm in swarms
        for rank, params in enumerate(swarm.ask(progress))
    ]
    return [(swarm, params) for _, swarm, params in sorted(asked, key=lambda entry: entry[0])]


def summary(trials: list[Trial], metric: str) -> Json:
    """For the job's result. `curve` is the best validation error after each generation."""
    best = min(trials, key=Trial.rank)
    leaders = (min(group, key=Trial.rank) for _, group in groupby(trials, lambda trial: trial.task.generation))
    curve = [trial.fitness for trial in accumulate(leaders, partial(min, key=Trial.rank))]
    statuses = [trial.outcome.status for trial in trials]
    return {
        "metric": metric,
        "curve": [error if error < math.inf else None for error in curve],
        "trials": {status: statuses.count(status) for status in dict.fromkeys(statuses)},
        "best": {"trial": best.task.number, "architecture": best.task.architecture, "params": best.task.params},
    }


def _fitness(outcome: Outcome, size_penalty: float) -> float:
    if outcome.status != "complete" or outcome.score is None:
        return math.inf
    return outcome.score * (1 + size_penalty * math.log10(max(outcome.details["size"] / 1000, 1)))
