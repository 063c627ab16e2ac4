import numpy as np
import pytest

from kitecast.jobs import plan as planning
from kitecast.jobs.bench import Bench
from kitecast.jobs.plan import make_plan
from kitecast.training import lesson as lessons
from tests.support.panels import hourly_load, load_spec


def lesson_of(panel, **fields):
    plan = make_plan(load_spec(**fields), panel)
    return Bench(plan, panel, "cpu").lesson(plan.setups[0], len(panel))


def test_a_lesson_that_runs_out_of_time_makes_fewer_examples_and_says_so(monkeypatch):
    monkeypatch.setattr(planning, "EXAMPLES_SHARE", 1e-9)
    monkeypatch.setattr(lessons, "FEWEST_WINDOWS", 100)
    counted = {"search": {"population": 1, "iterations": 1}, "horizon": 6}
    hurried, whole = lesson_of(hourly_load(), **counted, time_budget_s=9), lesson_of(hourly_load(), **counted)
    share = len(hurried.examples) / len(whole.examples)
    assert share < 1 == whole.done
    assert hurried.done == pytest.approx(share, abs=0.01)
    assert (~hurried.examples.intact).float().mean() == pytest.approx(0.05, abs=0.01)


def test_every_window_is_screened_as_it_would_be_alone():
    panel = hourly_load()
    panel.values[0, 300:330, 0], panel.values[0, 500, 0] = panel.values[0, 300, 0], 1e5
    lesson = lesson_of(panel)
    series, origins = lesson.source.origins(0)
    raw = np.lib.stride_tricks.sliding_window_view(lesson.source.values[0, 0], lesson.layout.lookback)
    faults = lesson.faults[0].faults(raw[origins - lesson.layout.lookback])
    assert 0 < faults.any(axis=1).mean() < 1
    assert np.array_equal(lesson.source.windows(series, origins).history[:, 0].isnan(), faults)
