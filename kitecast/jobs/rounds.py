"""A job's script: search, choose members, refit them, score them on the holdout, finish."""

import math
from itertools import product
from typing import NamedTuple

from kitecast.errors import KitecastError
from kitecast.jobs.lineup import Lineup
from kitecast.jobs.orders import AssessOrders, Entry, FinishOrders, Fits, RefitOrders, SelectOrders
from kitecast.jobs.plan import Plan
from kitecast.jobs.script import Ledger, Script
from kitecast.jobs.searching import search, summary
from kitecast.jobs.shortlist import shortlist
from kitecast.jobs.swarm import Trial
from kitecast.jobs.tasks import Outcome, Round, Task

# Under a budget: what refitting at one cutoff takes against the search, and what scoring and export are left.
REFIT_SHARE = 0.25
CLOSING_SHARE, LONGEST_CLOSING_S, SCORING_S = 0.04, 4, 0.3
REFIT_SLACK, QUICK_SHARE = 1.15, 0.1
NEARLY_DONE = 0.9


class Refit(NamedTuple):
    cutoff: int
    position: int
    number: int
    outcome: Outcome


class Replay:
    """A job's script, part of the way through. Whoever keeps one need only tell it the rounds that are new to it."""

    def __init__(self, plan: Plan) -> None:
        self._script = _job(plan)
        self.tasks = next(self._script)
        """Of the first round that it has not been told of."""

    def tell(self, *finished: Round) -> list[Task]:
        for done in finished:
            self.tasks = self._script.send(done)
        return self.tasks


def next_round(plan: Plan, finished: list[Round]) -> list[Task]:
    return Replay(plan).tell(*finished)


def progress(plan: Plan, outcomes_so_far: int, elapsed_s: float) -> float:
    by_time = elapsed_s / plan.time_budget_s if plan.time_budget_s else 0
    trials = [one.fewest_trials if one.method.search.iterations else math.inf for one in plan.setups]
    closing = 2 + 2 * len(plan.cutoffs)
    return min(max(by_time, outcomes_so_far / (sum(trials) + closing * len(trials) + 1)), 0.99)


def _job(plan: Plan) -> Script[None]:
    ledger = Ledger()
    entries: list[Entry] = []
    for candidate in range(len(plan.setups)):
        end_s = None
        if budget_s := plan.time_budget_s:
            end_s = ledger.now_s + (budget_s - ledger.now_s) / (len(plan.setups) - candidate)
        entries.append((yield from _candidate(plan, candidate, ledger, end_s)))
    needs = [number for entry in entries for number in (entry.assessment, *entry.fits.values())]
    yield [ledger.task("finish", needs=needs, orders=FinishOrders(entries=tuple(entries)))]


def _candidate(plan: Plan, candidate: int, ledger: Ledger, end_s: float | None) -> Script[Entry]:
    setup, cutoffs = plan.setups[candidate], plan.cutoffs
    search_end_s = refit_end_s = None
    if end_s is not None:
        refit_end_s = end_s - min(CLOSING_SHARE * (end_s - ledger.now_s), LONGEST_CLOSING_S)
        refit_end_s -= SCORING_S * len(plan.split.holdout)
        search_end_s = ledger.now_s + (refit_end_s - ledger.now_s) / (1 + REFIT_SHARE * len(cutoffs))
    trials = yield from search(setup, candidate, plan.spec.seed, ledger, search_end_s)
    picks = shortlist(_completed(trials), setup.method.ensemble, setup.experience)

    allowance_s = None
    if end_s is not None and refit_end_s is not None:
        preparing_s = max(trial.outcome.details.get("preparing_s", 0) for trial in trials)
        # Data that is slow to make examples of is about as slow to score and export.
        refit_end_s = min(refit_end_s, end_s - min(preparing_s, LONGEST_CLOSING_S))
        allowance_s = max((refit_end_s - ledger.now_s) / len(cutoffs) - preparing_s, 0.5) * ledger.slots
    orders = SelectOrders(picks=tuple(picks), allowance_s=allowance_s)
    select = ledger.task("select", candidate=candidate, needs=[pick.trial for pick in picks], orders=orders)
    (chosen,) = yield from ledger.run([select])
    lineup = Lineup.model_validate(chosen.details)
    refits = yield from _refits(ledger, candidate, lineup, cutoffs, refit_end_s, allowance_s)
    fits = _usable_fits(plan, refits)

    held = tuple(fits[span.start] for span in plan.split.holdout)
    needs = [select.number, *(number for fitted in held for number in fitted.values())]
    scoring = AssessOrders(lineup=lineup, selection=select.number, fits=held)
    assess = ledger.task("assess", candidate=candidate, needs=needs, orders=scoring)
    yield from ledger.run([assess])
    return Entry(
        lineup=lineup,
        assessment=assess.number,
        fits=fits.get(plan.split.holdout[-1].stop, {}),
        hurried=_hurried(lineup, refits, fits),
        search={"algorithm": setup.method.search.algorithm} | summary(trials, setup.method.search.metric),
    )


def _refits(
    ledger: Ledger, candidate: int, lineup: Lineup, cutoffs: list[int], end_s: float | None, allowance_s: float | None
) -> Script[list[Refit]]:
    """The heaviest members go first, in case time runs out."""
    slots = list(product(cutoffs, range(len(lineup.picks))))
    # A worker keeps the examples of a few cutoffs only, so a backtest finishes one before it starts the next.
    slots = slots if len(cutoffs) > 2 else sorted(slots, key=lambda slot: slot[1])
    tasks = {}
    for cutoff, position in slots:
        pick = lineup.picks[position]
        share = pick.seconds / sum(one.seconds for one in lineup.picks)
        needed = position == 0 or share < QUICK_SHARE or lineup.is_fixed
        seconds = allowance_s and REFIT_SLACK * allowance_s * share
        orders = RefitOrders(needed=needed, seconds=seconds, pick=pick, cutoff=cutoff)
        what = {"candidate": candidate, "architecture": pick.architecture, "params": pick.params, "deadline_s": end_s}
        tasks[cutoff, position] = ledger.task("refit", orders=orders, **what)
    outcomes = yield from ledger.run(list(tasks.values()))
    return [Refit(*slot, task.number, outcome) for (slot, task), outcome in zip(tasks.items(), outcomes, strict=True)]


def _usable_fits(plan: Plan, refits: list[Refit]) -> dict[int, Fits]:
    """By cutoff. The model that is served has just the members of the last one that is scored."""
    lost = [one for one in refits if one.outcome.status != "complete"]
    paired = plan.split.holdout[-1] if plan.spec.type == "train" else ()
    unmatched = {one.position for one in lost if one.cutoff in paired}
    fits: dict[int, Fits] = {one.cutoff: {} for one in refits}
    for one in refits:
        if one.outcome.status == "complete" and not (one.cutoff in paired and one.position in unmatched):
            fits[one.cutoff][one.position] = one.number
    if not all(fits.values()):
        reason = next((one.outcome.error for one in lost if one.outcome.error), "they diverged")
        raise KitecastError("refit_failed", f"No member could be refitted: {reason}")
    return fits


def _hurried(lineup: Lineup, refits: list[Refit], fits: dict[int, Fits]) -> dict[str, float]:
    used = [one for one in refits if one.position in fits[one.cutoff]]
    shares = [(lineup.picks[one.position].name, one.outcome.details.get("done", 1)) for one in used]
    return {name: share for name, share in sorted(shares, key=lambda pair: -pair[1]) if share < NEARLY_DONE}


def _completed(trials: list[Trial]) -> list[Trial]:
    if completed := [trial for trial in trials if trial.fitness < math.inf]:
        return completed
    errors = [trial.outcome.error for trial in trials if trial.outcome.error]
    remedy = f"The first error was: {errors[0]}" if errors else "They diverged: lower the range of `learning_rate`."
    raise KitecastError("no_trial_succeeded", f"None of the {len(trials)} trials gave a model. {remedy}")
