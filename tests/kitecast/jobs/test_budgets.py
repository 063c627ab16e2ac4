"""How a short budget is shared, on a clock that stands still."""

import pytest

from kitecast.jobs import plan as planning
from kitecast.jobs.lineup import Pick
from kitecast.jobs.orders import SelectOrders
from kitecast.jobs.plan import make_plan
from kitecast.jobs.rounds import Replay
from kitecast.jobs.runner import Runner
from kitecast.jobs.script import Ledger
from kitecast.jobs.selecting import select
from kitecast.jobs.tasks import Round
from kitecast.training import lesson as lessons
from tests.support.panels import bench_for, hourly_load, load_spec

PANEL = hourly_load(days=30)


@pytest.mark.parametrize(
    ("examples_share", "second_trial", "next_stage"), [(1e9, "complete", "trial"), (1e-9, "skipped", "select")]
)
def test_a_search_whose_examples_are_slow_to_make_leaves_time_for_the_refits(
    monkeypatch, examples_share, second_trial, next_stage
):
    monkeypatch.setattr(planning, "EXAMPLES_SHARE", examples_share)
    monkeypatch.setattr(lessons, "FEWEST_WINDOWS", 100)
    search = {"population": 2, "iterations": 2, "folds": 1}
    plan = make_plan(load_spec(architectures=["linear"], search=search, time_budget_s=20), PANEL)
    replay, runner = Replay(plan), Runner(plan, PANEL, "cpu")
    now_s = 0.8 * replay.tasks[0].deadline_s
    outcomes = [runner.run(task, {}, lambda: now_s).outcome for task in replay.tasks]
    assert [outcome.status for outcome in outcomes] == ["complete", second_trial]
    assert replay.tell(Round(replay.tasks, outcomes, now_s))[0].stage == next_stage


@pytest.mark.parametrize(("fit_s", "copies"), [(3, 3), (6, 1), (60, 1)])
def test_a_network_gets_more_seeds_only_in_time_that_is_left(fit_s, copies):
    bench, _, lesson = bench_for(load_spec(), PANEL)
    examples = lesson.validation(len(PANEL))
    forecasts = lesson.forecasts(examples, examples.anchor.new_zeros(*examples.anchor.shape, 3))
    pick = Pick(trial=0, architecture="mlp", params={}, epochs=None, seconds=fit_s, serving_ms=0.1)
    task = Ledger().task(SelectOrders(picks=(pick,), allowance_s=10))
    assert len(select(bench, task, task.orders, {0: forecasts.dumps()}).outcome.details["picks"]) == copies
