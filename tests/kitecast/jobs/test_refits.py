"""What a job makes of its refits, against made-up outcomes."""

import pytest

from kitecast.errors import KitecastError
from kitecast.jobs.planning.plan import make_plan
from kitecast.jobs.scheduling.scheduler import Scheduler
from kitecast.jobs.tasks import EnsembleConfig, Outcome, Round
from tests.support.panels import hourly_load, load_spec

SPEC = load_spec(
    architectures=["linear", "mlp"], search={"population": 2, "iterations": 1}, ensemble={"method": "mean"}
)
TRIAL = {"milestones": [], "epochs": 5, "size": 1, "fit_s": 1, "hurried": False, "serving_ms": 0.1}
WHOLE, SKIPPED = Outcome(status="complete"), Outcome(status="skipped")


def scored_and_served(refit):
    """`refit` gives the outcome for an architecture, and for whether it is fitted on all the data."""
    scheduler = Scheduler(plan := make_plan(SPEC, hourly_load()))

    def tell(outcome_of):
        return scheduler.tell(Round(scheduler.tasks, list(map(outcome_of, scheduler.tasks)), 1))

    (select,) = tell(lambda _: Outcome(status="complete", score=1, details=TRIAL))
    tell(lambda _: Outcome(status="complete", ensemble=EnsembleConfig(members=select.args.members, is_fixed=False)))
    (assess,) = tell(lambda task: refit(task.architecture, task.args.cutoff == plan.split.holdout[-1].stop))
    (finish,) = tell(lambda _: WHOLE)
    return assess.args.fits[-1], finish.args.candidates[0]


@pytest.mark.parametrize("skipped", [("mlp", True), ("mlp", False)])
def test_a_member_is_both_scored_and_served_or_neither(skipped):
    scored, entry = scored_and_served(lambda *refit: SKIPPED if refit == skipped else WHOLE)
    assert list(scored) == list(entry.fits) == [0]


def test_a_model_that_was_never_scored_is_not_served():
    with pytest.raises(KitecastError, match="No member"):
        scored_and_served(lambda name, is_final: WHOLE if is_final == (name == "mlp") else SKIPPED)


def test_a_member_that_was_cut_short_is_named_with_its_worst_share():
    shares = {("mlp", True): 0.4, ("mlp", False): 0.7, ("linear", True): 0.97}
    _, entry = scored_and_served(lambda *refit: Outcome(status="complete", completed_share=shares.get(refit, 1)))
    assert entry.truncated == {"mlp (trial 1)": 0.4}
