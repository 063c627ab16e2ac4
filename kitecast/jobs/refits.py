"""The round that refits a lineup's members at each cutoff, and which of those fits may be used."""

from itertools import product
from typing import NamedTuple

from kitecast.errors import KitecastError
from kitecast.jobs.lineup import Lineup
from kitecast.jobs.orders import Fits, RefitOrders
from kitecast.jobs.plan import Plan
from kitecast.jobs.script import Ledger, Script
from kitecast.jobs.tasks import Outcome

SLACK = 1.15
QUICK_SHARE = 0.1
"""A member that takes less than this of the lineup's time is refitted even when the job is late."""
NEARLY_DONE = 0.9


class Refit(NamedTuple):
    cutoff: int
    position: int
    """In the lineup."""
    number: int
    outcome: Outcome


def run_refits(
    ledger: Ledger, candidate: int, lineup: Lineup, cutoffs: list[int], end_s: float | None, allowance_s: float | None
) -> Script[list[Refit]]:
    """The heaviest members go first, in case time runs out."""
    pairs = list(product(cutoffs, range(len(lineup.picks))))
    # A worker keeps the examples of a few cutoffs only, so a backtest finishes one before it starts the next.
    pairs = pairs if len(cutoffs) > 2 else sorted(pairs, key=lambda pair: pair[1])
    tasks = []
    for cutoff, position in pairs:
        pick = lineup.picks[position]
        share = pick.seconds / sum(one.seconds for one in lineup.picks)
        needed = position == 0 or share < QUICK_SHARE or lineup.is_fixed
        seconds = allowance_s and SLACK * allowance_s * share
        orders = RefitOrders(needed=needed, seconds=seconds, pick=pick, cutoff=cutoff)
        what = {"architecture": pick.architecture, "params": pick.params}
        tasks.append(ledger.task(orders, candidate=candidate, deadline_s=end_s, **what))
    outcomes = yield from ledger.run(tasks)
    return [Refit(*pair, task.number, outcome) for pair, task, outcome in zip(pairs, tasks, outcomes, strict=True)]


def usable_fits(plan: Plan, refits: list[Refit]) -> dict[int, Fits]:
    """By cutoff. The model that is served has just the members of the one that is scored."""
    lost = [one for one in refits if one.outcome.status != "complete"]
    unmatched = {one.position for one in lost} if plan.spec.type == "train" else set()
    fits: dict[int, Fits] = {one.cutoff: {} for one in refits}
    for one in refits:
        if one.outcome.status == "complete" and one.position not in unmatched:
            fits[one.cutoff][one.position] = one.number
    if not all(fits.values()):
        reason = next((one.outcome.error for one in lost if one.outcome.error), "they diverged")
        raise KitecastError("refit_failed", f"No member could be refitted: {reason}")
    return fits


def hurried_members(lineup: Lineup, refits: list[Refit], fits: dict[int, Fits]) -> dict[str, float]:
    """By name, the least share of its training that a member got at any cutoff."""
    used = [one for one in refits if one.position in fits[one.cutoff]]
    shares = [(lineup.picks[one.position].name, one.outcome.details.get("done", 1)) for one in used]
    return {name: share for name, share in sorted(shares, key=lambda pair: -pair[1]) if share < NEARLY_DONE}
