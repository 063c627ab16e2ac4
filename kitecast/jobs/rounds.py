"""A job's script: search, choose members, refit them, score them on the holdout, finish."""

import math

from kitecast.errors import KitecastError
from kitecast.jobs.lineup import Lineup
from kitecast.jobs.orders import AssessOrders, Entry, FinishOrders, SelectOrders
from kitecast.jobs.plan import Plan
from kitecast.jobs.refits import hurried_members, run_refits, usable_fits
from kitecast.jobs.script import Ledger, Script
from kitecast.jobs.searching import search, summary
from kitecast.jobs.shortlist import shortlist
from kitecast.jobs.swarm import Trial
from kitecast.jobs.tasks import Round, Task

# Under a budget: what refitting at one cutoff takes against the search, and what scoring and export are left.
REFIT_SHARE = 0.25
CLOSING_SHARE, LONGEST_CLOSING_S, SCORING_S = 0.04, 4, 0.3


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
    yield [ledger.task(FinishOrders(entries=tuple(entries)), needs=needs)]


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
    select = ledger.task(orders, candidate=candidate, needs=[pick.trial for pick in picks])
    (chosen,) = yield from ledger.run([select])
    lineup = Lineup.model_validate(chosen.details)
    refits = yield from run_refits(ledger, candidate, lineup, cutoffs, refit_end_s, allowance_s)
    fits = usable_fits(plan, refits)

    held = tuple(fits[span.start] for span in plan.split.holdout)
    needs = [select.number, *(number for fitted in held for number in fitted.values())]
    scoring = AssessOrders(lineup=lineup, selection=select.number, fits=held)
    assess = ledger.task(scoring, candidate=candidate, needs=needs)
    yield from ledger.run([assess])
    return Entry(
        lineup=lineup,
        assessment=assess.number,
        fits=fits.get(plan.split.holdout[-1].stop, {}),
        hurried=hurried_members(lineup, refits, fits),
        search={"algorithm": setup.method.search.algorithm} | summary(trials, setup.method.search.metric),
    )


def _completed(trials: list[Trial]) -> list[Trial]:
    if completed := [trial for trial in trials if trial.fitness < math.inf]:
        return completed
    errors = [trial.outcome.error for trial in trials if trial.outcome.error]
    remedy = f"The first error was: {errors[0]}" if errors else "They diverged: lower the range of `learning_rate`."
    raise KitecastError("no_trial_succeeded", f"None of the {len(trials)} trials gave a model. {remedy}")
